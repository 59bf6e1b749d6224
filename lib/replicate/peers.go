package replicate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/fill"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/lib/wake"
)

const (
	// MaxStateSize bounds a peer's reply: some 200,000 tagged images.
	MaxStateSize = 64 << 20
	// silence is how long a peer may say nothing and still count as a candidate for the lease.
	silence = 2*holdTime + time.Second
	// A changing peer is asked again after minRest, or restFactor times what its reply took to read.
	minRest    = 250 * time.Millisecond
	restFactor = 10
	retryRest  = time.Second
)

// Peers follows the other replicas. It is the fill's Holdings.
type Peers struct {
	log              *slog.Logger
	updated, changed wake.Signal

	mu     sync.Mutex
	peers  map[string]*peer
	leader string
}

// peer is one other replica. Its fields are guarded by the mutex of Peers.
type peer struct {
	client *upstream.Client
	// inventory is nil while the peer does not answer. It is replaced, never changed.
	inventory  *store.Inventory
	contending bool
	heardAt    time.Time
}

// NewPeers returns a Peers that knows no replica yet.
func NewPeers(log *slog.Logger) *Peers { return &Peers{log: log} }

// Update sets the other replicas' clients, by node, and the node that leads.
func (p *Peers) Update(clients map[string]*upstream.Client, leader string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	peers := map[string]*peer{}
	for node, client := range clients {
		peers[node] = cmp.Or(p.peers[node], &peer{})
		peers[node].client = client
	}
	p.peers, p.leader = peers, leader
	p.updated.Fire()
	p.changed.Fire()
}

// Run follows each peer until ctx ends.
func (p *Peers) Run(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	followed := map[*peer]bool{}
	for ctx.Err() == nil {
		updated := p.updated.Next()
		p.mu.Lock()
		current := map[*peer]bool{}
		for node, other := range p.peers {
			if current[other] = true; !followed[other] {
				following.Go(func() { p.follow(ctx, node, other) })
			}
		}
		followed = current
		p.mu.Unlock()
		wake.Wait(ctx, time.Hour, updated)
	}
}

// follow returns when the peer has left or ctx ends.
func (p *Peers) follow(ctx context.Context, node string, other *peer) {
	version, failing := "", false
	for ctx.Err() == nil {
		p.mu.Lock()
		client, left := other.client, p.peers[node] != other
		p.mu.Unlock()
		if left {
			return
		}
		reply, took, err := ask(ctx, client, version)
		if err != nil && !failing && ctx.Err() == nil {
			p.log.Warn("a peer does not answer", "peer", node, "error", err)
		} else if err == nil && failing {
			p.log.Info("a peer answers again", "peer", node)
		}
		changed := reply.Inventory != nil || (err != nil && !failing)
		version, failing = reply.Version, err != nil

		p.mu.Lock()
		other.contending, other.heardAt = reply.Contending, time.Now()
		if changed {
			other.inventory = reply.Inventory
			p.changed.Fire()
		}
		p.mu.Unlock()
		if failing {
			wake.Wait(ctx, retryRest)
		} else {
			wake.Wait(ctx, min(max(minRest, restFactor*took), holdTime))
		}
	}
}

// ask waits for the peer's next state, and tells how long that took to read.
func ask(ctx context.Context, client *upstream.Client, after string) (state, time.Duration, error) {
	response, err := client.Get(ctx, Path+"?after="+url.QueryEscape(after))
	if err != nil {
		return state{}, 0, err
	}
	defer func() { _ = response.Body.Close() }()
	started := time.Now()
	var reply state
	if err := json.NewDecoder(io.LimitReader(response.Body, MaxStateSize)).Decode(&reply); err != nil {
		return state{}, 0, fmt.Errorf("read a state of at most %d MiB: %w", MaxStateSize>>20, err)
	}
	return reply, time.Since(started), nil
}

// Changed returns a channel that is closed when a peer's inventory next changes, comes or goes.
func (p *Peers) Changed() <-chan struct{} { return p.changed.Next() }

// Contending reports whether the replica on a node answers and could take the lease.
func (p *Peers) Contending(node string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	other := p.peers[node]
	return other != nil && other.contending && time.Since(other.heardAt) < silence
}

// inventories returns those of the peers that answer, the leader's first.
func (p *Peers) inventories() []*store.Inventory {
	p.mu.Lock()
	defer p.mu.Unlock()
	var inventories []*store.Inventory
	for _, node := range slices.Sorted(maps.Keys(p.peers)) {
		switch inventory := p.peers[node].inventory; {
		case inventory == nil:
		case node == p.leader:
			inventories = slices.Insert(inventories, 0, inventory)
		default:
			inventories = append(inventories, inventory)
		}
	}
	return inventories
}

// Answering returns the number of peers whose inventory is known.
func (p *Peers) Answering() int { return len(p.inventories()) }

// Holds returns the digest of an image if a peer has it whole.
func (p *Peers) Holds(ref imageset.Ref) (digest.Digest, bool) {
	if ref.Tag != "" {
		dgst := p.Tag(ref).Digest
		return dgst, dgst != ""
	}
	for _, inventory := range p.inventories() {
		if whole(find(inventory, fill.Stored(ref.Repository)), ref.Digest) {
			return ref.Digest, true
		}
	}
	return "", false
}

// Begun returns the digest of an image if a peer has its manifest, whole or not, or else "".
func (p *Peers) Begun(ref imageset.Ref) digest.Digest {
	for _, inventory := range p.inventories() {
		repository, dgst := find(inventory, fill.Stored(ref.Repository)), ref.Digest
		if ref.Tag != "" {
			dgst = tagged(repository, ref.Tag).Digest
		}
		if _, listed := image(repository, dgst); listed {
			return dgst
		}
	}
	return ""
}

// Tag returns the first peer's record of a tag whose image is whole there, or the zero value.
func (p *Peers) Tag(ref imageset.Ref) store.TagRecord {
	for _, inventory := range p.inventories() {
		repository := find(inventory, fill.Stored(ref.Repository))
		if record := tagged(repository, ref.Tag); whole(repository, record.Digest) {
			return record
		}
	}
	return store.TagRecord{}
}

// Tags lists the tags of the whole images that peers have in a repository.
func (p *Peers) Tags(name string) []string {
	var tags []string
	for _, inventory := range p.inventories() {
		repository := find(inventory, fill.Stored(name))
		for _, tag := range repository.Tags {
			if !tag.Removed && whole(repository, tag.Digest) {
				tags = append(tags, tag.Name)
			}
		}
	}
	return tags
}
