package push

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/bundle"
	"example.com/registry/lib/manifest"
)

// catalogue returns the tags by which Deckhouse finds a bundle's modules, and the blobs behind them. Only the tags
// matter, so all lead to one empty image, and pushing again adds nothing.
func catalogue(names map[string][]string) (entries []bundle.Image, blobs []*bundle.Blob, err error) {
	if len(names) == 0 {
		return nil, nil, nil
	}
	repositories := slices.Sorted(maps.Keys(names))
	describe := func(mediaType string, content []byte) v1.Descriptor {
		ref := manifest.Ref{Digest: digest.FromBytes(content), Size: int64(len(content))}
		blobs = append(blobs, &bundle.Blob{Ref: ref, Repository: repositories[0], Copies: []*bundle.File{bundle.FileOf(content)}})
		return v1.Descriptor{MediaType: mediaType, Digest: ref.Digest, Size: ref.Size}
	}
	// A tar with no entries is its end mark alone.
	layer := describe(v1.MediaTypeImageLayer, make([]byte, 1024))
	config, err := json.Marshal(v1.Image{
		Platform: v1.Platform{OS: "linux", Architecture: "amd64"},
		RootFS:   v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	})
	if err != nil {
		return nil, nil, err
	}
	body, err := json.Marshal(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: manifest.OCIImage,
		Config: describe(v1.MediaTypeImageConfig, config), Layers: []v1.Descriptor{layer},
	})
	placeholder := &bundle.Manifest{Digest: digest.FromBytes(body), MediaType: manifest.OCIImage, Body: body, Blobs: blobs}
	for _, repository := range repositories {
		for _, name := range names[repository] {
			entries = append(entries, bundle.Image{Repository: repository, Tag: name, Manifest: placeholder})
		}
	}
	return entries, blobs, err
}
