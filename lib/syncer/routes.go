package syncer

import (
	"encoding/json"
	"net/http"

	"example.com/registry/lib/operation"
	"example.com/registry/lib/replicate"
)

// peerHandler serves what the read listener offers to the sync account alone.
func (s *Syncer) peerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", replicate.Handler(s.store, s.contending))
	mux.HandleFunc("GET "+operation.PlanPath, s.servePlan)
	s.addAdministration(mux)
	return mux
}

func sendJSON[T any](w http.ResponseWriter, reply T) {
	w.Header().Set("Content-Type", "application/json")
	// A failed write shows at the asker, as a reply that does not parse.
	_ = json.NewEncoder(w).Encode(reply)
}
