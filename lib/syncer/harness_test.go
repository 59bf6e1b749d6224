//go:build integration

package syncer

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
)

// world is a real API server with replicas in this process. The test plays the operator and the controller.
type world struct {
	t      *testing.T
	plane  *controlplane.ControlPlane
	admin  cluster
	subnet *loopback.Subnet
	access access
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, plane: controlplane.New(t)}
	var err error
	w.subnet, err = loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(w.subnet.Release)
	w.admin, err = connect(func() (*rest.Config, error) { return w.plane.Admin, nil })
	require.NoError(t, err)
	require.NoError(t, w.plane.ApplyFiles(t.Context(), "../../crds/*.yaml"))
	require.NoError(t, w.plane.Apply(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: d8-system}}"))
	w.setAccess(newAccess(t, "first"))
	return w
}

func (w *world) setSecret(name string, data map[string]string) {
	secret := corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{}}
	for key, value := range data {
		secret.Data[key] = []byte(value)
	}
	secrets := w.admin.objects.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(platform.Namespace)
	require.NoError(w.t, serverSideApply(w.t.Context(), secrets, name, "test", secret))
}

func (w *world) setAccess(a access) {
	w.access = a
	w.setSecret(platform.StoreAccessSecret, map[string]string{
		platform.AccessTrustKey: a.Trust, platform.AccessSignerCertKey: a.Signer.Cert, platform.AccessSignerKeyKey: a.Signer.Key,
		platform.AccessReadPasswordKey: a.ReadPassword, platform.AccessPushPasswordKey: a.PushPassword, platform.AccessSyncPasswordKey: a.SyncPassword,
	})
}

// upstream resolves a registry's credentials as the controller does, and returns its endpoint.
func (w *world) upstream(u *fixture.Upstream) *v1alpha1.MirroredEndpoint {
	key := fmt.Sprintf("upstream-%x", u.Host)
	w.setSecret(platform.ResolvedAuthSecret, map[string]string{key: base64.StdEncoding.EncodeToString([]byte(u.Username + ":" + u.Password()))})
	return &v1alpha1.MirroredEndpoint{Endpoint: v1alpha1.Endpoint{
		Address: v1alpha1.Address{Host: u.Host, Path: u.Path, CA: u.CA},
		Auth:    &v1alpha1.AuthRef{SecretRef: &v1alpha1.SecretKeyRef{Name: platform.ResolvedAuthSecret, Key: key}},
	}}
}

func (w *world) setSpec(spec v1alpha1.RegistryStorageSpec) {
	storage := v1alpha1.RegistryStorage{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindStorage}, ObjectMeta: metav1.ObjectMeta{Name: platform.Module}, Spec: spec,
	}
	require.NoError(w.t, serverSideApply(w.t.Context(), w.admin.objects.Resource(v1alpha1.Resource(v1alpha1.ResourceStorages)), platform.Module, "test", storage))
}

func (w *world) storage() (storage v1alpha1.RegistryStorage) {
	object, err := w.admin.objects.Resource(v1alpha1.Resource(v1alpha1.ResourceStorages)).Get(w.t.Context(), platform.Module, metav1.GetOptions{})
	require.NoError(w.t, err)
	require.NoError(w.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &storage))
	return storage
}

func (w *world) eventually(check func(context.Context) error) {
	w.t.Helper()
	require.NoError(w.t, process.Poll(w.t.Context(), check))
}

// await returns a replica's entry once it is as wanted.
func (w *world) await(r *replica, wanted func(v1alpha1.ReplicaStatus) bool) (entry v1alpha1.ReplicaStatus) {
	w.t.Helper()
	w.eventually(func(context.Context) error {
		found := w.storage().Status.Replica(r.options.NodeName)
		if found == nil || !wanted(*found) {
			return fmt.Errorf("%s reports %+v", r.options.NodeName, found)
		}
		entry = *found
		return nil
	})
	return entry
}

// leader waits until one of the replicas leads, and returns it and the others.
func (w *world) leader(replicas ...*replica) (leader *replica, followers []*replica) {
	w.t.Helper()
	w.eventually(func(context.Context) error {
		leader, followers = nil, nil
		for _, r := range replicas {
			if r.snapshot().leads() {
				leader = r
			} else {
				followers = append(followers, r)
			}
		}
		for _, r := range followers {
			if leader == nil || r.snapshot().wiring.leader != leader.options.NodeName || r.peers.Answering() == 0 {
				return fmt.Errorf("%s follows nobody", r.options.NodeName)
			}
		}
		return nil
	})
	return leader, followers
}

// replica is a Syncer that can be stopped, started again and cut off from the API server.
type replica struct {
	*Syncer
	world        *world
	options      Options
	stop         func()
	cutOff       atomic.Bool
	statusWrites atomic.Int32
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (w *world) start(count int) []*replica {
	var replicas []*replica
	for i := range count {
		r, name := &replica{world: w}, fmt.Sprint("master-", i)
		config := rest.CopyConfig(w.plane.Admin)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(request *http.Request) (*http.Response, error) {
				if r.cutOff.Load() {
					return nil, errors.New("cut off")
				}
				if request.Method == http.MethodPatch {
					r.statusWrites.Add(1)
				}
				return next.RoundTrip(request)
			})
		})
		r.options = Options{
			NodeName: name, NodeIP: netip.MustParseAddr(w.subnet.Host(byte(10 + i))), StorePath: w.t.TempDir(), StateDir: w.t.TempDir(),
			MetricsAddress: w.subnet.Address(byte(10+i), platform.StoreMetricsPort), Reserve: new(int64(0)),
			API: func() (*rest.Config, error) { return config, nil },
			Log: slog.New(slog.NewTextHandler(w.t.Output(), nil)).With("node", name),
		}
		r.start()
		replicas = append(replicas, r)
	}
	return replicas
}

func (r *replica) start() {
	t := r.world.t
	s, err := New(r.options)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, s.Run(ctx)) })
	r.Syncer, r.stop = s, func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	r.world.eventually(func(context.Context) error { _, err := r.get("/readyz"); return err })
}

func (r *replica) get(path string) (string, error) {
	response, err := testca.Transport(nil).RoundTrip(must(http.NewRequest(http.MethodGet, "http://"+r.options.MetricsAddress+path, nil)))
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), errors.Join(err, response.Body.Close())
}

func (r *replica) reader() fixture.Target {
	a := r.world.access
	return fixture.Target{
		Address:  r.address(platform.StoreReadPort) + "/" + platform.InClusterPath,
		Username: platform.ReadAccount, Password: a.ReadPassword, Transport: testca.Transport([]byte(a.Trust)),
	}
}

func (r *replica) pusher() fixture.Target {
	a := r.world.access
	client := must(must(a.Signer.Issue(pki.Request{CommonName: "pusher"}, time.Now())).TLS())
	return fixture.Target{
		Address:  r.address(platform.StoreWritePort) + "/" + platform.InClusterPath,
		Username: platform.PushAccount, Password: a.PushPassword, Transport: testca.Transport([]byte(a.Trust), client),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func isFull(entry v1alpha1.ReplicaStatus) bool { return entry.Full }
