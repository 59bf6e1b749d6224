package serve

import (
	"slices"
	"strconv"

	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
)

// MaxPage is the most names in one page of tags or of the catalogue.
const MaxPage = 10000

func (x *exchange) sendCatalog() error {
	if err := x.require(mayList, "list repositories"); err != nil {
		return err
	}
	names, err := x.page(slices.DeleteFunc(x.opts.Store.Repositories(), func(name string) bool { return !ours(name) }))
	if err != nil {
		return err
	}
	return x.sendJSON("application/json", struct {
		Repositories []string `json:"repositories"`
	}{names})
}

func (x *exchange) sendTags() error {
	tags, err := x.opts.Cache.Tags(x.r.Context(), x.reach, x.repository)
	if err != nil {
		return err
	}
	if tags, err = x.page(tags); err != nil {
		return err
	}
	return x.sendJSON("application/json", struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}{x.req.Repository, tags})
}

// page cuts sorted names down to the page asked for, and links to the next one. It never returns nil.
func (x *exchange) page(names []string) ([]string, error) {
	query, size := x.r.URL.Query(), MaxPage
	if asked := query.Get("n"); asked != "" {
		n, err := strconv.Atoi(asked)
		if err != nil || n < 0 {
			return nil, oci.Errorf(oci.PaginationInvalid, "the page size %.20q is not a number from zero up", asked)
		}
		size = min(n, MaxPage)
	}
	start, found := slices.BinarySearch(names, query.Get("last"))
	if found {
		start++
	}
	names = names[start:]
	if len(names) > size && size > 0 {
		query.Set("n", strconv.Itoa(size))
		query.Set("last", names[size-1])
		x.set("Link", "<"+x.req.Path()+"?"+query.Encode()+`>; rel="next"`)
	}
	return append([]string{}, names[:min(size, len(names))]...), nil
}

func (x *exchange) sendReferrers() error {
	referrers, err := x.opts.Cache.Referrers(x.r.Context(), x.reach, x.repository, x.req.Digest)
	if err != nil {
		return err
	}
	if only := x.query("artifactType"); only != "" {
		referrers = slices.DeleteFunc(referrers, func(d v1.Descriptor) bool { return d.ArtifactType != only })
		x.set("Oci-Filters-Applied", "artifactType")
	}
	return x.sendJSON(manifest.OCIIndex, v1.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: manifest.OCIIndex,
		Manifests: append([]v1.Descriptor{}, referrers...),
	})
}
