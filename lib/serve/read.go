package serve

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/store"
)

// read answers a GET or HEAD, on either listener.
func (x *exchange) read() error {
	switch x.req.Kind {
	case oci.Manifest:
		content, err := x.opts.Cache.Manifest(x.r.Context(), x.reach, x.repository, x.req.Tag, x.req.Digest)
		if err != nil {
			return err
		}
		return x.sendManifest(content)
	case oci.Blob:
		if !x.head() {
			return x.sendBlob()
		}
		size, err := x.opts.Cache.BlobSize(x.r.Context(), x.reach, x.repository, x.req.Digest)
		if err != nil {
			return err
		}
		return x.describeBlob(size)
	case oci.Base:
		x.set(oci.APIVersionHeader, oci.APIVersion)
		return x.send("application/json", []byte("{}"))
	case oci.Catalog:
		return x.sendCatalog()
	case oci.Tags:
		return x.sendTags()
	case oci.Referrers:
		return x.sendReferrers()
	}
	return oci.Errorf(oci.Unsupported, "%s is not supported here", x.r.Method)
}

// identify names the content in the headers, and answers the request if its conditions say so.
func (x *exchange) identify(dgst digest.Digest) (answered bool, err error) {
	x.set(oci.DigestHeader, string(dgst))
	x.set("Etag", `"`+string(dgst)+`"`)
	if wanted := x.header("If-Match"); wanted != "" && !listsDigest(wanted, dgst) {
		return true, x.status(http.StatusPreconditionFailed)
	}
	if listsDigest(x.header("If-None-Match"), dgst) {
		return true, x.status(http.StatusNotModified)
	}
	return false, nil
}

// listsDigest reads a list of entity tags. Docker sends them without quotes.
func listsDigest(tags string, dgst digest.Digest) bool {
	for tag := range strings.SplitSeq(tags, ",") {
		tag = strings.TrimPrefix(strings.TrimSpace(tag), "W/")
		if tag == "*" || strings.Trim(tag, `"`) == string(dgst) {
			return true
		}
	}
	return false
}

// sendManifest ignores Accept: converting a manifest would change its digest.
func (x *exchange) sendManifest(content store.Content) error {
	if answered, err := x.identify(content.Digest); answered {
		return err
	}
	return x.send(content.MediaType, content.Body)
}

func (x *exchange) blobHeaders(length int64) {
	x.set("Content-Type", "application/octet-stream")
	x.set("Accept-Ranges", "bytes")
	if length >= 0 {
		x.set("Content-Length", strconv.FormatInt(length, 10))
	}
}

func (x *exchange) describeBlob(size int64) error {
	if answered, err := x.identify(x.req.Digest); answered {
		return err
	}
	x.blobHeaders(size)
	return x.status(http.StatusOK)
}

func (x *exchange) sendBlob() error {
	blob, err := x.opts.Cache.Blob(x.r.Context(), x.reach, x.repository, x.req.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	if answered, err := x.identify(x.req.Digest); answered {
		return err
	}
	size := blob.Size()
	body, offset := &bodyWriter{exchange: x, status: http.StatusOK, length: size}, int64(0)
	part, ranged := oci.ParseRange(x.header("Range"))
	if only := x.header("If-Range"); ranged && size > 0 && (only == "" || listsDigest(only, x.req.Digest)) {
		if offset, body.length, ranged = part.Within(size); !ranged {
			x.set("Content-Range", "bytes */"+strconv.FormatInt(size, 10))
			return oci.Errorf(oci.RangeInvalid, "the range starts past the blob's %d bytes", size)
		}
		body.status = http.StatusPartialContent
		x.set("Content-Range", oci.ContentRange(offset, body.length, size))
	}
	x.blobHeaders(body.length)
	if err := blob.CopyTo(x.r.Context(), body, offset, body.length); err != nil {
		delete(x.w.Header(), "Content-Range")
		return err
	}
	if x.event.Status == 0 {
		return x.status(body.status)
	}
	return nil
}
