// Package manifest reads what an image manifest or index refers to. It never re-encodes one:
// the bytes are the identity.
package manifest

import (
	"encoding/json"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"example.com/registry/lib/oci"
)

// The media types that a registry stores as manifests.
const (
	OCIImage    = v1.MediaTypeImageManifest
	OCIIndex    = v1.MediaTypeImageIndex
	DockerImage = "application/vnd.docker.distribution.manifest.v2+json"
	DockerIndex = "application/vnd.docker.distribution.manifest.list.v2+json"
)

// MaxDepth is the longest chain of manifests, from an index down to an image, both included.
const MaxDepth = 8

// Ref names content.
type Ref struct {
	Digest digest.Digest
	Size   int64
}

// Manifest is the part of a manifest or index that decides what else must be stored.
type Manifest struct {
	MediaType string
	// Children are the manifests that an index lists.
	Children []Ref
	// Blobs are the config, then the layers in order. Foreign layers, which clients fetch from
	// elsewhere, are left out.
	Blobs []Ref
	// Subject is the manifest that this one describes, if it is a referrer. It need not exist.
	Subject digest.Digest
	// ArtifactType and Annotations are kept for referrers only, whose listing shows them.
	ArtifactType string
	Annotations  map[string]string
}

type descriptor struct {
	MediaType string   `json:"mediaType"`
	Digest    string   `json:"digest"`
	Size      int64    `json:"size"`
	URLs      []string `json:"urls"`
}

type document struct {
	SchemaVersion int               `json:"schemaVersion"`
	MediaType     string            `json:"mediaType"`
	ArtifactType  string            `json:"artifactType"`
	Config        *descriptor       `json:"config"`
	Layers        []descriptor      `json:"layers"`
	Manifests     []descriptor      `json:"manifests"`
	Subject       *descriptor       `json:"subject"`
	Annotations   map[string]string `json:"annotations"`
}

// Parse reads a Docker schema 2 or OCI manifest or index. The media type comes from the body
// alone, so every replica reports the same one. Errors are of type *oci.Error.
func Parse(body []byte) (*Manifest, error) {
	if len(body) > oci.MaxManifestSize {
		return nil, invalid("it is larger than %d bytes", oci.MaxManifestSize)
	}
	var doc document
	if err := json.Unmarshal(body, &doc); err != nil {
		return nil, invalid("%v", err)
	}
	if doc.SchemaVersion != 2 {
		return nil, invalid("schemaVersion is %d, and only 2 is supported", doc.SchemaVersion)
	}
	m := &Manifest{MediaType: doc.MediaType}
	if m.MediaType == "" {
		m.MediaType = OCIImage
		if doc.Config == nil && doc.Layers == nil {
			m.MediaType = OCIIndex
		}
	}
	named, err := doc.named(m.MediaType)
	if err != nil {
		return nil, err
	}
	for _, d := range named {
		ref, err := d.ref()
		switch {
		case err != nil:
			return nil, err
		case m.IsIndex() && (d.MediaType == "" || IsManifest(d.MediaType)):
			m.Children = append(m.Children, ref)
		case !d.foreign():
			// Build caches list plain blobs in an index.
			m.Blobs = append(m.Blobs, ref)
		}
	}
	if doc.Subject != nil {
		subject, err := doc.Subject.ref()
		if err != nil {
			return nil, err
		}
		m.Subject, m.ArtifactType, m.Annotations = subject.Digest, doc.ArtifactType, doc.Annotations
		if m.ArtifactType == "" && doc.Config != nil {
			m.ArtifactType = doc.Config.MediaType
		}
	}
	return m, nil
}

// named refuses a document that reads as both an image and an index: clients would disagree
// about what its digest stands for.
func (doc *document) named(mediaType string) ([]descriptor, error) {
	switch mediaType {
	case OCIIndex, DockerIndex:
		if doc.Config != nil || len(doc.Layers) > 0 {
			return nil, invalid("an index cannot have a config or layers")
		}
		return doc.Manifests, nil
	case OCIImage, DockerImage:
		if doc.Config == nil || len(doc.Manifests) > 0 {
			return nil, invalid("an image must have a config and no list of manifests")
		}
		return append([]descriptor{*doc.Config}, doc.Layers...), nil
	}
	return nil, invalid("media type %.140q is not supported", mediaType)
}

func (d descriptor) ref() (Ref, error) {
	dgst, err := oci.ParseDigest(d.Digest)
	if err != nil {
		return Ref{}, invalid("%v", err)
	}
	if d.Size < 0 {
		return Ref{}, invalid("%s has a negative size", dgst)
	}
	return Ref{Digest: dgst, Size: d.Size}, nil
}

func (d descriptor) foreign() bool {
	return len(d.URLs) > 0 && (strings.Contains(d.MediaType, ".foreign.") || strings.Contains(d.MediaType, ".nondistributable."))
}

// IsIndex reports whether m lists other manifests.
func (m *Manifest) IsIndex() bool { return m.MediaType == OCIIndex || m.MediaType == DockerIndex }

// IsManifest reports whether mediaType is one that Parse reads.
func IsManifest(mediaType string) bool {
	return mediaType == OCIImage || mediaType == OCIIndex || mediaType == DockerImage || mediaType == DockerIndex
}

func invalid(format string, args ...any) error {
	return oci.Errorf(oci.ManifestInvalid, "invalid manifest: "+format, args...)
}
