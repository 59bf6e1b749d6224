package push_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/bundle"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/push"
	"example.com/registry/lib/store"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/replica"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func sample(t *testing.T) (fixture.Bundle, string) {
	components := fixture.Components{Images: 3, ImageSize: 20 << 10}
	content, dir := slices.Concat(fixture.Release("v1.78.0", components), fixture.Module("console", "v1.2.3", components),
		fixture.Bundle{{Repository: "deckhouse-cli/plugins/tool", Tag: "v1", Content: fixture.MultiPlatform("tool", 100)}}), t.TempDir()
	require.NoError(t, content.WriteMirror(dir))
	return content, dir
}

func to(r *replica.Replica) push.Options {
	return push.Options{
		URL: "https://" + r.WriteHost, Transport: r.Transport, Username: platform.PushAccount, Password: replica.PushPassword,
		Parallel: 4, Progress: func(int64) {}, Retrying: func(error) {},
	}
}

func send(ctx context.Context, t *testing.T, dir string, options push.Options) (push.Result, error) {
	b, err := bundle.Open(ctx, []string{dir}, bundle.Options{})
	require.NoError(t, err)
	defer b.Close()
	return push.Bundle(ctx, b, options)
}

func TestPushSendsEachBlobOnceAndNamesLast(t *testing.T) {
	content, dir := sample(t)
	r := replica.Start(t, replica.Options{})
	var mu sync.Mutex
	var uploads, order []string
	options := to(r)
	options.Transport = transportFunc(func(request *http.Request) (*http.Response, error) {
		mu.Lock()
		if order = append(order, request.Method+" "+strings.TrimPrefix(request.URL.Path, "/v2/system/deckhouse/")); request.Method == http.MethodPost {
			uploads = append(uploads, request.URL.Query().Get("digest"))
		}
		mu.Unlock()
		return r.Transport.RoundTrip(request)
	})
	_, err := send(t.Context(), t, dir, options)
	require.NoError(t, err)
	require.NoError(t, content.Verify(t.Context(), r.Reader()))
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(uploads))), len(uploads))
	listed, release := slices.Index(order, "PUT manifests/"+content[1].Digest().Hex), slices.Index(order, "PUT manifests/v1.78.0")
	assert.True(t, 0 < listed && listed < release && release < slices.Index(order, "PUT release-channel/manifests/stable"), order)
	for catalogue, name := range map[string]string{"modules": "console", "deckhouse-cli/plugins": "tool"} {
		entry, found := r.Store.Tag(platform.InClusterPath+"/"+catalogue, name)
		require.True(t, found)
		assert.NoError(t, r.Store.Whole(platform.InClusterPath+"/"+catalogue, entry.Digest))
	}
}

func TestInterruptedPushResumes(t *testing.T) {
	content, dir := sample(t)
	r := replica.Start(t, replica.Options{})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	options, sent := to(r), 0
	options.Parallel, options.Transport = 1, transportFunc(func(request *http.Request) (*http.Response, error) {
		if request.Method == http.MethodPost {
			if sent++; sent > 5 {
				interrupt()
				return nil, ctx.Err()
			}
		}
		return r.Transport.RoundTrip(request)
	})
	first, err := send(ctx, t, dir, options)
	require.ErrorIs(t, err, context.Canceled)
	assert.EqualValues(t, 5, first.SentBlobs)
	assert.Empty(t, r.Store.Repositories())

	second, err := send(t.Context(), t, dir, to(r))
	require.NoError(t, err)
	fresh, err := send(t.Context(), t, dir, to(replica.Start(t, replica.Options{})))
	require.NoError(t, err)
	assert.Equal(t, fresh.SentBytes, first.SentBytes+second.SentBytes)
	assert.NoError(t, content.Verify(t.Context(), r.Reader()))
}

func TestNewLeaderIsSentWhatItLacks(t *testing.T) {
	content, dir := sample(t)
	old, next := replica.Start(t, replica.Options{}), replica.Start(t, replica.Options{})
	var replaced atomic.Bool
	options := to(old)
	options.Transport = transportFunc(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodPut && !replaced.Load() {
			return old.Transport.RoundTrip(request)
		}
		replaced.Store(true)
		request.URL.Host = next.WriteHost
		return next.Transport.RoundTrip(request)
	})
	_, err := send(t.Context(), t, dir, options)
	require.NoError(t, err)
	assert.NoError(t, content.Verify(t.Context(), next.Reader()))
}

func TestDamagedBundleYieldsNoTag(t *testing.T) {
	content, _ := sample(t)
	config, err := content[1].Content.(interface{ RawConfigFile() ([]byte, error) }).RawConfigFile()
	require.NoError(t, err)
	for name, spoil := range map[string]struct {
		tar    string
		marker []byte
	}{
		"a blob that is sent": {"platform.tar", config},
		// The base layer is sent from the module's tar, and platform.tar has it too.
		"a copy that is not": {"platform.tar", baseLayerBytes(t)},
	} {
		t.Run(name, func(t *testing.T) {
			_, dir := sample(t)
			file := filepath.Join(dir, spoil.tar)
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			at := bytes.Index(data, spoil.marker)
			require.Positive(t, at)
			data[at+1] ^= 1
			require.NoError(t, os.WriteFile(file, data, 0o644))
			r := replica.Start(t, replica.Options{})
			_, err = send(t.Context(), t, dir, to(r))
			assert.ErrorIs(t, err, bundle.ErrDamaged)
			assert.ErrorContains(t, err, spoil.tar)
			assert.Empty(t, r.Store.Repositories())
		})
	}
}

func baseLayerBytes(t *testing.T) []byte {
	layer, err := fixture.Layer("base", 20<<10).Compressed()
	require.NoError(t, err)
	var content bytes.Buffer
	_, err = content.ReadFrom(layer)
	require.NoError(t, errors.Join(err, layer.Close()))
	return content.Bytes()[1000:1100]
}

func TestRefusalsEndThePushAndOutagesEndItLater(t *testing.T) {
	_, dir := sample(t)
	never := func(err error) { t.Errorf("tried again after %v", err) }
	full := to(replica.Start(t, replica.Options{Store: store.Options{Limits: store.Limits{Budget: 30 << 10}}}))
	full.Retrying = never
	_, err := send(t.Context(), t, dir, full)
	assert.ErrorContains(t, err, "BudgetExhausted")

	r := replica.Start(t, replica.Options{})
	locked := to(r)
	locked.Password, locked.Retrying = "wrong", never
	_, err = send(t.Context(), t, dir, locked)
	assert.ErrorContains(t, err, "authentication is required")

	gone := to(r)
	gone.Patience = time.Millisecond
	r.Stop()
	_, err = send(t.Context(), t, dir, gone)
	assert.Error(t, err)
}
