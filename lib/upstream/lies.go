package upstream

import (
	"context"
	"errors"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// maxLies is the number of wrong blobs that are remembered for each source.
const maxLies = 256

var errWrongBytes = errors.New("the blob does not match its digest")

// discredit avoids a source for a while, and for that blob puts it last for good: a source that
// holds a damaged copy passes every check of its health.
func (g *Group) discredit(m *member, repository string, blob digest.Digest) {
	g.mu.Lock()
	if m.lies == nil {
		// NewLRU only fails for a size below one.
		m.lies, _ = simplelru.NewLRU[digest.Digest, int](maxLies, nil)
	}
	m.lies.Add(blob, m.liesAbout(blob)+1)
	g.mu.Unlock()
	g.failed(m, m.client.unreachable(errWrongBytes), maxRest, blobCheck(repository, blob))
}

// liesAbout is a count, so that sources which were blamed together are then tried one by one.
func (m *member) liesAbout(blob digest.Digest) (count int) {
	if m.lies != nil {
		count, _ = m.lies.Peek(blob)
	}
	return count
}

func (t *transfer) discredit() {
	for _, m := range t.used {
		t.group.discredit(m, t.repository, t.digest)
	}
}

// startAudit hashes a transfer only where that can change the next one: the blob is wanted whole,
// was too large to vet, comes from outside, and has another source.
func (t *transfer) startAudit(part oci.Range) {
	g := t.group
	vetted := t.size >= 0 && t.size <= g.options.VerifyBelow
	if g.options.Audit && part == (oci.Range{}) && !vetted && !t.current.member.client.endpoint.Direct && len(g.members) > 1 {
		t.audit = t.digest.Verifier()
	}
}

// auditBytes gives its verdict before the reader has the last bytes, and so before it can ask again.
func (t *transfer) auditBytes(p []byte, last bool) {
	if t.audit == nil {
		return
	}
	// Writing to a hash cannot fail.
	_, _ = t.audit.Write(p)
	if last {
		if !t.audit.Verified() {
			t.discredit()
		}
		t.audit = nil
	}
}

// auditSize is for a reader that left early. containerd does so when a blob runs past the size in its
// manifest, so the source is blamed if another one knows the blob as shorter.
func (t *transfer) auditSize(ctx context.Context) {
	for _, other := range t.group.members {
		if slices.Contains(t.used, other) {
			continue
		}
		if size, err := other.client.StatBlob(ctx, t.repository, t.digest); err == nil {
			if size >= 0 && size < t.offset {
				t.discredit()
			}
			return
		}
	}
}
