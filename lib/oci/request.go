// Package oci holds the parts of the OCI distribution protocol that servers and clients share:
// request paths, name rules, byte ranges, protocol errors and copy buffers.
package oci

import (
	"strings"

	"github.com/opencontainers/go-digest"
)

// Headers of the protocol, in canonical form so that they can index an http.Header directly.
const (
	DigestHeader     = "Docker-Content-Digest"
	APIVersionHeader = "Docker-Distribution-Api-Version"
	APIVersion       = "registry/2.0"
)

// NamespaceParam is the query parameter in which containerd tells a mirror the image's registry.
const NamespaceParam = "ns"

// MaxManifestSize is the largest manifest that containerd accepts.
const MaxManifestSize = 4 << 20

// Kind is the endpoint that a request addresses.
type Kind uint8

// The endpoints of the protocol.
const (
	Base        Kind = iota + 1 // /v2/
	Catalog                     // /v2/_catalog
	Manifest                    // /v2/<repository>/manifests/<tag or digest>
	Blob                        // /v2/<repository>/blobs/<digest>
	Tags                        // /v2/<repository>/tags/list
	Referrers                   // /v2/<repository>/referrers/<digest>
	UploadStart                 // /v2/<repository>/blobs/uploads/
	Upload                      // /v2/<repository>/blobs/uploads/<id>
)

// String returns a short name that suits a metric label.
func (k Kind) String() string {
	names := [...]string{"invalid", "base", "catalog", "manifest", "blob", "tags", "referrers", "upload_start", "upload"}
	if int(k) >= len(names) {
		return names[0]
	}
	return names[k]
}

// Request is a parsed path. Every field is validated, so it is safe in a file name or a URL.
type Request struct {
	Kind       Kind
	Repository string
	// Tag is set for a Manifest that is not addressed by digest.
	Tag      string
	Digest   digest.Digest
	UploadID string
}

// ParsePath parses a URL's decoded path without allocating. Its errors are of type *Error.
func ParsePath(path string) (Request, error) {
	rest, ok := strings.CutPrefix(path, "/v2/")
	switch {
	case path == "/v2" || ok && rest == "":
		return Request{Kind: Base}, nil
	case !ok:
		return Request{}, errNoEndpoint()
	case rest == "_catalog":
		return Request{Kind: Catalog}, nil
	}

	// A repository may itself contain "blobs" or "manifests", so the path is read from its end.
	rest, last := cutLast(rest)
	repository, section := cutLast(rest)
	req := Request{Repository: repository}
	var err error
	switch {
	case section == "manifests":
		req.Kind = Manifest
		req.Tag, req.Digest, err = ParseReference(last)
	case section == "blobs" && last == "uploads":
		req.Kind = UploadStart
	case section == "blobs":
		req.Kind = Blob
		req.Digest, err = ParseDigest(last)
	case section == "referrers":
		req.Kind = Referrers
		req.Digest, err = ParseDigest(last)
	case section == "tags" && last == "list":
		req.Kind = Tags
	case section == "uploads" && strings.HasSuffix(repository, "/blobs"):
		req.Repository = strings.TrimSuffix(repository, "/blobs")
		req.Kind = UploadStart
		if last != "" {
			req.Kind, req.UploadID = Upload, last
			if !ValidTag(last) {
				err = Errorf(BlobUploadUnknown, "malformed upload id %.140q", last)
			}
		}
	default:
		return Request{}, errNoEndpoint()
	}
	if !ValidRepository(req.Repository) {
		return Request{}, Errorf(NameInvalid, "invalid repository name %.270q", req.Repository)
	}
	if err != nil {
		return Request{}, err
	}
	return req, nil
}

// Reference returns the tag, or else the digest.
func (r Request) Reference() string {
	if r.Tag != "" {
		return r.Tag
	}
	return string(r.Digest)
}

// Path is the inverse of ParsePath.
func (r Request) Path() string {
	switch r.Kind {
	case Catalog:
		return "/v2/_catalog"
	case Manifest:
		return "/v2/" + r.Repository + "/manifests/" + r.Reference()
	case Blob:
		return "/v2/" + r.Repository + "/blobs/" + string(r.Digest)
	case Tags:
		return "/v2/" + r.Repository + "/tags/list"
	case Referrers:
		return "/v2/" + r.Repository + "/referrers/" + string(r.Digest)
	case UploadStart, Upload:
		return "/v2/" + r.Repository + "/blobs/uploads/" + r.UploadID
	default:
		return "/v2/"
	}
}

// NotFound returns the error that says that the addressed object does not exist.
func (r Request) NotFound(message string) *Error {
	switch r.Kind {
	case Manifest:
		return Errorf(ManifestUnknown, "%s", message)
	case Blob:
		return Errorf(BlobUnknown, "%s", message)
	case Upload:
		return Errorf(BlobUploadUnknown, "%s", message)
	default:
		return Errorf(NameUnknown, "%s", message)
	}
}

func cutLast(path string) (head, last string) {
	i := strings.LastIndexByte(path, '/')
	if i < 0 {
		return "", path
	}
	return path[:i], path[i+1:]
}

func errNoEndpoint() error {
	return Errorf(NoEndpoint, "not an endpoint of the registry API")
}
