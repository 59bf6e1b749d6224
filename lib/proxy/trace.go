package proxy

import (
	"cmp"
	"encoding/json"
	"net/http"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/trace"
	"example.com/registry/lib/upstream"
)

// ServeTrace answers trace.Path with the table and the clients that pulls use. It asks only the table's own
// sources, and leaves what is known of their health as it is.
func (p *Proxy) ServeTrace(w http.ResponseWriter, r *http.Request) {
	question, err := trace.ParseQuery(r.URL.Query())
	current := p.sources.Load()
	if err == nil && current == nil {
		err = errNoLayout()
	}
	if err != nil {
		oci.WriteError(w, err)
		return
	}
	found := trace.Run(r.Context(), current.table, question, func(endpoint upstream.Endpoint) *upstream.Client {
		// An origin with no credentials has only its relay.
		relay := endpoint
		relay.Relay = true
		return cmp.Or(current.clients[endpoint], current.clients[relay])
	})
	w.Header().Set("Content-Type", "application/json")
	// A failed write shows at the asker, as a reply that does not parse.
	_ = json.NewEncoder(w).Encode(found)
}
