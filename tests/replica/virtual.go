package replica

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/faulty"
)

// Fault may answer a request in a replica's place.
type Fault func(http.ResponseWriter, *http.Request) (answered bool)

// Virtual is a replica for the virtual time of testing/synctest, which a socket would hold up. It has only
// a read listener, in memory, which only Client reaches.
type Virtual struct {
	*Replica
	t       testing.TB
	network *faulty.Network

	mu       sync.Mutex
	requests []string
	fault    Fault
}

// StartVirtual starts a replica that ends with the test.
func StartVirtual(t testing.TB, opts Options) *Virtual {
	t.Helper()
	v := &Virtual{Replica: open(t, opts), t: t, network: faulty.NewNetwork(t)}
	v.ReadHost = "replica.test:80"
	healthy := v.Server.Handler(serve.Read)
	stop := v.network.Serve(v.ReadHost, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v.mu.Lock()
		if r.Header.Get("Authorization") != "" {
			v.requests = append(v.requests, r.Method+" "+r.URL.Path)
		}
		fault := v.fault
		v.mu.Unlock()
		if fault == nil || !fault(w, r) {
			healthy.ServeHTTP(w, r)
		}
	}))
	v.Stop = sync.OnceFunc(func() {
		stop()
		// The handlers end before the store does.
		synctest.Wait()
		assert.NoError(t, v.Store.Close())
	})
	t.Cleanup(v.Stop)
	return v
}

// Client returns a client with the sync account, which asks the replica to look as far as reach.
func (v *Virtual) Client(reach cache.Reach) *upstream.Client {
	endpoint := v.Endpoint()
	endpoint.Scheme, endpoint.CA = "http", ""
	client, err := upstream.New(endpoint, upstream.Options{Header: reach.Header(), Dial: v.network.Dial})
	require.NoError(v.t, err)
	v.t.Cleanup(client.Close)
	return client
}

// VirtualGroup returns the replicas as one source, in order of preference.
func VirtualGroup(reach cache.Reach, replicas ...*Virtual) *upstream.Group {
	var tiers [][]*upstream.Client
	for _, v := range replicas {
		tiers = append(tiers, []*upstream.Client{v.Client(reach)})
	}
	return upstream.NewGroup(tiers, upstream.GroupOptions{})
}

// SetFault replaces the fault. With nil the replica is healthy again.
func (v *Virtual) SetFault(fault Fault) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.fault = fault
}

// Refuse answers the requests whose path holds part with a status.
func (v *Virtual) Refuse(part string, status int) {
	v.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		w.WriteHeader(status)
		return true
	})
}

// Asked returns the requests so far whose method and path hold part, and forgets all of them.
func (v *Virtual) Asked(part string) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	asked := slices.DeleteFunc(v.requests, func(request string) bool { return !strings.Contains(request, part) })
	v.requests = nil
	return asked
}
