// Package imageset works out which images a Deckhouse release or module consists of, by reading the
// digest lists inside its image.
package imageset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// Ref names an image by tag or by digest. Its repository is relative to the primary's path, and is
// empty for the path itself.
type Ref struct {
	Repository string
	Tag        string
	Digest     digest.Digest
}

// ParseRef reads repo:tag or repo@digest. In repo:tag@digest the digest wins, as it does in a pull.
func ParseRef(text string) (Ref, error) {
	name, encoded, pinned := strings.Cut(strings.TrimSpace(text), "@")
	repository, tag, tagged := strings.Cut(name, ":")
	ref := Ref{Repository: strings.Trim(repository, "/")}
	switch {
	case ref.Repository != "" && !oci.ValidRepository(ref.Repository):
		return Ref{}, fmt.Errorf("image %.200q: invalid repository", text)
	case tagged && !oci.ValidTag(tag):
		return Ref{}, fmt.Errorf("image %.200q: invalid tag", text)
	case pinned:
		var err error
		if ref.Digest, err = oci.ParseDigest(encoded); err != nil {
			return Ref{}, fmt.Errorf("image %.200q: invalid digest", text)
		}
	case tagged:
		ref.Tag = tag
	default:
		return Ref{}, fmt.Errorf("image %.200q: neither a tag nor a digest", text)
	}
	return ref, nil
}

// Reference returns the tag, or else the digest.
func (r Ref) Reference() string { return cmp.Or(r.Tag, string(r.Digest)) }

// String is the inverse of ParseRef.
func (r Ref) String() string {
	if r.Tag != "" {
		return r.Repository + ":" + r.Tag
	}
	return r.Repository + "@" + string(r.Digest)
}

// Compare orders refs by repository, tag and digest.
func Compare(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Repository, b.Repository), cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Digest, b.Digest))
}

// Distinct sorts refs in place and drops repeats.
func Distinct(refs []Ref) []Ref {
	slices.SortFunc(refs, Compare)
	return slices.Compact(refs)
}
