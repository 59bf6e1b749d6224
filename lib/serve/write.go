package serve

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// answerPusher answers a request to the write listener.
func (x *exchange) answerPusher() error {
	if err := x.require(mayPush, "push"); err != nil {
		return err
	}
	if err := x.admit(); err != nil {
		return err
	}
	x.repository, x.reach = x.req.Repository, cache.Held
	if x.repository != "" && !ours(x.repository) {
		return oci.Errorf(oci.Denied, "only %s and the repositories below it can be pushed to, not %s", platform.InClusterPath, x.repository)
	}
	switch kind, method := x.req.Kind, x.r.Method; {
	case kind == oci.Upload:
		return x.continueUpload()
	case kind == oci.UploadStart && method == http.MethodPost:
		return x.startUpload()
	case kind == oci.Manifest && method == http.MethodPut:
		return x.putManifest()
	case kind == oci.Manifest && x.head():
		content, err := x.opts.Store.CheckManifest(x.repository, x.req.Tag, x.req.Digest)
		if err != nil {
			return err
		}
		return x.sendManifest(content)
	case kind == oci.Blob && x.head():
		size, err := x.opts.Store.CheckBlob(x.repository, x.req.Digest)
		if err != nil {
			return err
		}
		return x.describeBlob(size)
	case (kind == oci.Manifest || kind == oci.Blob) && method == http.MethodDelete:
		return x.remove()
	case x.reading():
		return x.read()
	}
	return oci.Errorf(oci.Unsupported, "%.20s is not supported here", x.r.Method)
}

func (x *exchange) admit() error {
	if x.opts.Admit == nil {
		return nil
	}
	err := x.opts.Admit()
	if _, worded := errors.AsType[*oci.Error](err); err == nil || worded {
		return err
	}
	return oci.Errorf(oci.Unavailable, "%v", err)
}

// created names the new object by a path, not a URL, so that it leads back through whatever proxy the client used.
func (x *exchange) created(kind oci.Kind, dgst digest.Digest) error {
	x.set("Location", oci.Request{Kind: kind, Repository: x.repository, Digest: dgst}.Path())
	x.set(oci.DigestHeader, string(dgst))
	return x.status(http.StatusCreated)
}

func (x *exchange) putManifest() error {
	tooLarge := oci.Errorf(oci.ManifestInvalid, "the manifest is larger than %d bytes", oci.MaxManifestSize).WithStatus(http.StatusRequestEntityTooLarge)
	if x.r.ContentLength > oci.MaxManifestSize {
		return tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(x, oci.MaxManifestSize+1))
	switch {
	case err != nil:
		return oci.Errorf(oci.ManifestInvalid, "the manifest broke off: %v", err)
	case len(body) > oci.MaxManifestSize:
		return tooLarge
	case x.req.Digest != "" && x.req.Digest != digest.FromBytes(body):
		return oci.Errorf(oci.DigestInvalid, "the manifest has digest %s, not %s", digest.FromBytes(body), x.req.Digest)
	}
	parsed, err := manifest.Parse(body)
	if err != nil {
		return err
	}
	if stated, _, _ := strings.Cut(x.header("Content-Type"), ";"); manifest.IsManifest(stated) && stated != parsed.MediaType {
		return oci.Errorf(oci.ManifestInvalid, "the manifest was sent as %s, but is %s", stated, parsed.MediaType)
	}
	if err := x.admit(); err != nil {
		return err
	}
	dgst, err := x.opts.Store.PutManifest(x.r.Context(), x.repository, x.req.Tag, body, store.Pushed)
	if err != nil {
		return err
	}
	if parsed.Subject != "" {
		x.set("Oci-Subject", string(parsed.Subject))
	}
	return x.created(oci.Manifest, dgst)
}

func (x *exchange) remove() error {
	err := x.require(maySync, "delete")
	switch {
	case err != nil:
	case x.req.Kind == oci.Blob:
		err = x.opts.Store.DeleteBlob(x.repository, x.req.Digest)
	case x.req.Tag != "":
		err = x.opts.Store.DeleteTag(x.repository, x.req.Tag)
	default:
		err = x.opts.Store.DeleteManifest(x.repository, x.req.Digest)
	}
	if err != nil {
		return err
	}
	return x.status(http.StatusAccepted)
}

func (x *exchange) startUpload() error {
	query := x.r.URL.Query()
	// A mount that cannot be made, for whatever reason, becomes an ordinary upload.
	if dgst, from := digest.Digest(query.Get("mount")), query.Get("from"); dgst != "" && ours(from) {
		if _, err := x.opts.Store.Mount(x.repository, from, dgst); err == nil {
			return x.created(oci.Blob, dgst)
		}
	}
	upload, err := x.opts.Store.StartUpload(x.r.Context(), x.repository)
	if err != nil {
		return err
	}
	if !query.Has("digest") {
		return x.describeUpload(upload, http.StatusAccepted)
	}
	// The client never learns this upload's name, so it could not resume.
	defer upload.Cancel()
	return x.finishUpload(upload)
}

func (x *exchange) continueUpload() error {
	upload, err := x.opts.Store.Upload(x.repository, x.req.UploadID)
	if err != nil {
		return err
	}
	switch x.r.Method {
	case http.MethodGet, http.MethodHead:
		return x.describeUpload(upload, http.StatusNoContent)
	case http.MethodPatch:
		if err := x.appendChunk(upload); err != nil {
			return err
		}
		return x.describeUpload(upload, http.StatusAccepted)
	case http.MethodPut:
		return x.finishUpload(upload)
	case http.MethodDelete:
		upload.Cancel()
		return x.status(http.StatusNoContent)
	}
	return oci.Errorf(oci.Unsupported, "%.20s is not supported on an upload", x.r.Method)
}

func (x *exchange) uploadHeaders(upload *store.Upload) {
	x.set("Location", oci.Request{Kind: oci.Upload, Repository: x.repository, UploadID: upload.ID}.Path())
	x.set("Docker-Upload-Uuid", upload.ID)
	// The protocol has no way to say that nothing has arrived, and every registry says 0-0.
	x.set("Range", "0-"+strconv.FormatInt(max(upload.Size()-1, 0), 10))
}

func (x *exchange) describeUpload(upload *store.Upload, status int) error {
	x.uploadHeaders(upload)
	return x.status(status)
}

func (x *exchange) appendChunk(upload *store.Upload) error {
	offset := int64(-1)
	if stated := x.header("Content-Range"); stated != "" {
		span, _, _ := strings.Cut(strings.TrimLeft(strings.TrimPrefix(stated, "bytes"), " ="), "/")
		part, ok := oci.ParseRange("bytes=" + span)
		if !ok || part.Length == 0 || x.r.ContentLength >= 0 && x.r.ContentLength != part.Length {
			return oci.Errorf(oci.SizeInvalid, "Content-Range %.60q does not describe the body", stated).WithStatus(http.StatusRequestedRangeNotSatisfiable)
		}
		offset = part.Offset
	}
	err := upload.Append(x.r.Context(), x, offset, x.r.ContentLength)
	if refusal, ok := errors.AsType[*oci.Error](err); ok && refusal.Status == http.StatusRequestedRangeNotSatisfiable {
		x.uploadHeaders(upload)
	}
	return err
}

func (x *exchange) finishUpload(upload *store.Upload) error {
	dgst, err := oci.ParseDigest(x.query("digest"))
	if err != nil {
		return err
	}
	if x.r.ContentLength != 0 {
		if err := x.appendChunk(upload); err != nil {
			return err
		}
	}
	if err := x.admit(); err != nil {
		return err
	}
	if err := upload.Commit(dgst); err != nil {
		return err
	}
	return x.created(oci.Blob, dgst)
}
