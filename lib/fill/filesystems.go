package fill

import (
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/tidwall/gjson"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/manifest"
)

var errTooDeep = fmt.Errorf("indexes are nested more than %d deep", manifest.MaxDepth)

// imageReader reads one repository, of the store or of a source.
type imageReader struct {
	manifest func(reference string) ([]byte, error)
	// check is called for every layer, and open only for those that are read.
	check func(layer digest.Digest) error
	open  func(layer digest.Digest) (io.ReadCloser, error)
}

// filesystems returns an image's layers for each of its platforms.
func (r imageReader) filesystems(reference string, depth int) ([]imageset.Filesystem, error) {
	if depth > manifest.MaxDepth {
		return nil, errTooDeep
	}
	body, err := r.manifest(reference)
	if err != nil {
		return nil, err
	}
	parsed, err := manifest.Parse(body)
	if err != nil {
		return nil, err
	}
	var platforms []imageset.Filesystem
	for _, child := range parsed.Children {
		nested, err := r.filesystems(string(child.Digest), depth+1)
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, nested...)
	}
	// Parse has validated the layers, but does not keep their media types.
	var layers imageset.Filesystem
	for _, layer := range gjson.GetBytes(body, "layers").Array() {
		dgst := digest.Digest(layer.Get("digest").Str)
		if err := r.check(dgst); err != nil {
			return nil, err
		}
		open := func() (io.ReadCloser, error) { return r.open(dgst) }
		layers = append(layers, imageset.Layer{MediaType: layer.Get("mediaType").Str, Open: open})
	}
	return append(platforms, layers), nil
}
