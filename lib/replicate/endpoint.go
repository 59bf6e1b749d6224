// Package replicate keeps everything that was pushed to one replica on all of them.
//
// Each replica follows the inventory of every other and takes what wins by the store's stamps. Nothing
// is concluded from what a peer lacks, so an empty or stale peer cannot remove content or move a tag
// back, and what a former leader alone holds spreads as soon as it answers again.
package replicate

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

const (
	// Path is where a replica's read listener serves its state, to the sync account alone.
	Path = "/replication/v1/state"
	// holdTime is how long a request waits for a change, and so how often a quiet peer shows life.
	holdTime = 3 * time.Second
)

// state is what one replica tells another.
type state struct {
	// Version stands for the inventory. A request that names it as "after" waits for the next one.
	Version string `json:"version"`
	// Contending is set while the replica is able to take the leader lease.
	Contending bool `json:"contending"`
	// Inventory is left out if the asker has this version.
	Inventory *store.Inventory `json:"inventory,omitempty"`
}

// Handler serves Path. It leaves authentication to the listener.
func Handler(s *store.Store, contending func() bool) http.Handler {
	// Revisions start again with each process.
	process := rand.Text()
	version := func(revision uint64) string { return fmt.Sprintf("%s-%d", process, revision) }
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, r *http.Request) {
		reply := state{Version: r.URL.Query().Get("after")}
		if revision, changed := s.Changes(); reply.Version != version(revision) || wake.Wait(r.Context(), holdTime, changed) {
			inventory := s.Inventory()
			reply.Version, reply.Inventory = version(inventory.Revision), &inventory
		}
		reply.Contending = contending()
		w.Header().Set("Content-Type", "application/json")
		// A failed write shows at the peer, as a reply that does not parse.
		_ = json.NewEncoder(w).Encode(reply)
	})
	return mux
}
