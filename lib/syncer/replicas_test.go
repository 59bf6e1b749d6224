//go:build integration

package syncer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/fill"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
)

func sample(repository, tag, seed string) fixture.Bundle {
	return fixture.Bundle{{Repository: repository, Tag: tag, Content: fixture.Image(seed, 20<<10)}}
}

func TestReconfiguresWithoutARestartAndStartsFromDisk(t *testing.T) {
	t.Parallel()
	ctx, w := t.Context(), newWorld(t)
	first, second := fixture.NewUpstream(t, fixture.UpstreamOptions{}), fixture.NewUpstream(t, fixture.UpstreamOptions{Authentication: fixture.Bearer})
	one, two, three := sample("app", "one", "1"), sample("app", "two", "2"), sample("app", "three", "3")
	require.NoError(t, one.Upload(ctx, first.Target()))
	require.NoError(t, slices.Concat(two, three).Upload(ctx, second.Target()))
	w.setSpec(v1alpha1.RegistryStorageSpec{Upstream: w.upstream(first)})
	r := w.start(1)[0]
	w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.Role == v1alpha1.RoleLeader && e.Store != nil })
	require.NoError(t, one.Verify(ctx, r.reader()))
	assert.ErrorContains(t, one.Upload(ctx, r.pusher()), "403")

	t.Log("a spec that comes before its key is held back")
	endpoint := w.upstream(second)
	w.setSecret(platform.ResolvedAuthSecret, nil)
	w.eventually(func(context.Context) error {
		if secret := r.snapshot().observed.resolved; len(secret.Data) > 0 {
			return errors.New("the key is still known")
		}
		return nil
	})
	w.setSpec(v1alpha1.RegistryStorageSpec{Upstream: endpoint, Store: v1alpha1.Store{Size: "1Gi"}})
	w.await(r, func(e v1alpha1.ReplicaStatus) bool { return strings.Contains(e.Error, "has no key") })
	require.NoError(t, one.Verify(ctx, r.reader()))
	w.upstream(second)
	w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.Error == "" && e.Store.BudgetBytes == 1<<30 })
	require.NoError(t, two.Verify(ctx, r.reader()))

	t.Log("a broken Secret changes nothing, and a new authority and password apply")
	good, broken := w.access, w.access
	broken.Signer = newAccess(t, "stranger").Signer
	w.setAccess(broken)
	w.access = good
	w.await(r, func(e v1alpha1.ReplicaStatus) bool { return strings.Contains(e.Error, "is not trusted") })
	require.NoError(t, one.Verify(ctx, r.reader()))
	w.setAccess(newAccess(t, "second"))
	w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.TrustedCA == pki.Fingerprint(w.access.Trust) })
	require.NoError(t, one.Verify(ctx, r.reader()))

	t.Log("the outcome of a collection outlives the process")
	collectedAt := time.Now().Add(-time.Hour).Truncate(time.Second)
	r.reportCollection(collectedAt, nil)
	r.reportCollection(time.Now(), errors.New("interrupted"))
	before := w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.CollectionError != "" })

	t.Log("a restart with no API server serves, and fetches")
	r.stop()
	r.cutOff.Store(true)
	r.start()
	require.NoError(t, slices.Concat(one, two, three).Verify(ctx, r.reader()))
	r.cutOff.Store(false)
	after := w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.TotalDigests == 3 && e.Role == v1alpha1.RoleLeader })
	assert.True(t, collectedAt.Equal(after.CollectedAt.Time))
	assert.Equal(t, "interrupted", after.CollectionError)
	assert.True(t, before.SyncerStartedAt.Before(after.SyncerStartedAt))

	t.Log("a truncated copy is rebuilt")
	r.stop()
	require.NoError(t, os.Truncate(filepath.Join(r.options.StateDir, configurationFile), 10))
	r.start()
	w.eventually(func(context.Context) error { _, err := loadConfiguration(r.options.StateDir); return err })

	t.Log("only the leader's address is published")
	require.NoError(t, w.plane.Apply(ctx, "{apiVersion: v1, kind: Service, metadata: {name: registry-push, namespace: d8-system}, spec: {ports: [{name: write, port: 4283}]}}"))
	for _, step := range []struct {
		address string
		open    bool
		want    []string
	}{{"192.0.2.1", true, []string{"192.0.2.1"}}, {"192.0.2.2", true, []string{"192.0.2.2"}}, {"192.0.2.2", false, nil}} {
		leader := &Syncer{options: Options{NodeName: "master", NodeIP: netip.MustParseAddr(step.address)}}
		require.NoError(t, leader.applySlice(ctx, w.admin, step.open))
		slice, err := w.plane.Clientset.DiscoveryV1().EndpointSlices(platform.Namespace).Get(ctx, platform.PushEndpointSlice, metav1.GetOptions{})
		require.NoError(t, err)
		var addresses []string
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
		assert.Equal(t, step.want, addresses)
	}
}

func TestFillAsksTheUpstreamOnceAndThenWritesNothing(t *testing.T) {
	t.Parallel()
	ctx, w, u := t.Context(), newWorld(t), fixture.NewUpstream(t, fixture.UpstreamOptions{})
	parts := fixture.Components{Images: 20, ImageSize: 8 << 10}
	release, module, next := fixture.Release("v1.78.0", parts), fixture.Module("console", "v1.2.3", parts), fixture.Release("v1.79.0", parts)
	inUse, cold := fixture.Bundle{{Repository: "app", Tag: "v1", Content: fixture.MultiPlatform("app", 8<<10)}}, sample("cold", "v1", "cold")
	require.NoError(t, slices.Concat(release, module, next, inUse, cold).Upload(ctx, u.Target()))
	uploads := len(must(u.Requests()))
	spec := v1alpha1.RegistryStorageSpec{Upstream: w.upstream(u), ImagesInUse: []string{"app:v1", "gone:v1"}, Set: v1alpha1.ReleaseSet{
		Platform: "v1.78.0", PendingPlatform: "v1.79.0", Modules: []v1alpha1.ModuleVersion{{Name: "console", Version: "v1.2.3", Source: "deckhouse"}},
	}}
	w.setSpec(spec)
	replicas := w.start(3)
	for _, r := range replicas {
		entry := w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.Full && e.AheadSet != "" && e.InUseSet != "" })
		assert.Equal(t, spec.SetFingerprint(), entry.VerifiedSet)
		assert.Equal(t, "platform:v1.79.0", entry.AheadSet)
		assert.Equal(t, []string{"gone:v1"}, entry.UnavailableImages)
		assert.Empty(t, entry.Error)
	}
	leader, followers := w.leader(replicas...)
	for _, r := range followers {
		require.NoError(t, cold.Verify(ctx, r.reader()))
	}
	sent := map[string]int{}
	for _, request := range must(u.Requests())[uploads:] {
		if _, blob, ok := strings.Cut(request.Path, "/blobs/"); ok && request.Method == http.MethodGet && request.Header.Get("Authorization") != "" {
			sent[blob]++
			assert.Equal(t, 1, sent[blob], blob)
		}
	}
	assert.Greater(t, len(sent), 120)
	assert.Contains(t, must(leader.get("/metrics")), "\nd8_registry_syncer_leader 1\n")

	require.NoError(t, u.Stop())
	for _, r := range replicas {
		require.NoError(t, slices.Concat(release[:21], module[:21], next[:21], inUse).Verify(ctx, r.reader()))
	}

	// Quiet means no write over more surveys, measurements and renewals than one of each.
	writes := func() (n int32) {
		for _, r := range replicas {
			n += r.statusWrites.Load()
		}
		return n
	}
	last, since := writes(), time.Now()
	w.eventually(func(context.Context) error {
		if now := writes(); now != last {
			last, since = now, time.Now()
		}
		if time.Since(since) < 2*measureInterval {
			return fmt.Errorf("still writing, %d times so far", last)
		}
		return nil
	})
}

func TestLeaderCutOffStopsLeadingAndItsPushesAreKept(t *testing.T) {
	t.Parallel()
	ctx, w := t.Context(), newWorld(t)
	w.setSpec(v1alpha1.RegistryStorageSpec{Publish: true, Source: &v1alpha1.Source{ExpectedDigests: 1}})
	replicas := w.start(3)
	old, followers := w.leader(replicas...)
	assert.ErrorContains(t, followers[0].admitPush(), "not the leader")

	var resumes []func()
	for _, r := range followers {
		resumes = append(resumes, r.copier.Pause())
	}
	alone, before, after := sample("app", "alone", "alone"), sample("app", "moved", "before"), sample("app", "moved", "after")
	require.NoError(t, slices.Concat(alone, before).Upload(ctx, old.pusher()))
	w.await(old, func(e v1alpha1.ReplicaStatus) bool { return e.SingleCopyImages == 2 })

	old.cutOff.Store(true)
	successor, _ := w.leader(followers...)
	assert.ErrorContains(t, old.admitPush(), "not the leader")
	require.NoError(t, alone.Verify(ctx, old.reader()))
	require.NoError(t, after.Upload(ctx, successor.pusher()))

	for _, resume := range resumes {
		resume()
	}
	old.cutOff.Store(false)
	for _, r := range replicas {
		w.await(r, func(e v1alpha1.ReplicaStatus) bool { return e.Full && e.TotalDigests == 3 && e.SingleCopyImages == 0 })
		w.eventually(func(ctx context.Context) error { return slices.Concat(alone, after).Verify(ctx, r.reader()) })
	}
}

func TestWipedLeaderStepsAsideAndRefills(t *testing.T) {
	t.Parallel()
	ctx, w := t.Context(), newWorld(t)
	bundle := fixture.Release("v1.78.0", fixture.Components{Images: 5, ImageSize: 8 << 10})
	w.setSpec(v1alpha1.RegistryStorageSpec{Publish: true, Set: v1alpha1.ReleaseSet{Platform: "v1.78.0"}})
	replicas := w.start(2)
	leader, followers := w.leader(replicas...)
	w.await(leader, func(e v1alpha1.ReplicaStatus) bool { return strings.Contains(e.Error, ":v1.78.0 is on no replica") })
	require.NoError(t, bundle.MirrorPush(ctx, leader.pusher()))
	w.await(leader, func(e v1alpha1.ReplicaStatus) bool { return e.Full && e.SingleCopyImages == 0 })
	w.await(followers[0], isFull)

	resume := leader.copier.Pause()
	require.NoError(t, os.RemoveAll(filepath.Join(leader.options.StorePath, "local_data")))
	w.await(followers[0], func(e v1alpha1.ReplicaStatus) bool { return e.Role == v1alpha1.RoleLeader && e.Full })
	w.await(leader, func(e v1alpha1.ReplicaStatus) bool { return !e.Full })
	resume()
	w.await(leader, isFull)
	// What is outside the set comes back only once the store has read its disk again. A pull would not tell,
	// since a replica asks the others for what it lacks.
	w.eventually(func(context.Context) (err error) {
		for _, image := range bundle {
			repository, dgst := fill.Stored(image.Repository), digest.Digest(image.Digest().String())
			_, lost := leader.store.Manifest(repository, image.Tag, dgst)
			err = errors.Join(err, lost, leader.store.Whole(repository, dgst))
		}
		return err
	})
	w.await(followers[0], func(e v1alpha1.ReplicaStatus) bool { return e.SingleCopyImages == 0 })
	followers[0].stop()
	require.NoError(t, bundle.Verify(ctx, leader.reader()))
}
