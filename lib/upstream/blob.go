package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// Blob is an open blob, or a part of one. It yields exactly the bytes that it names or fails,
// and leaves checking the digest to the reader. It must be closed.
type Blob struct {
	io.ReadCloser
	// Size is that of the whole blob, or -1 if the source does not tell.
	Size int64
	// Offset and Length say which bytes are read. Length is -1 if it is not known.
	Offset, Length int64

	discredit func()
}

// Discredit tells the Group that the bytes did not match their digest, so that it avoids every
// source that sent some. It does nothing for the blob of a bare Client.
func (b *Blob) Discredit() {
	if b.discredit != nil {
		b.discredit()
	}
}

// StatBlob returns a blob's size, or -1 if the source does not tell.
func (c *Client) StatBlob(ctx context.Context, repository string, dgst digest.Digest) (int64, error) {
	resp, err := c.open(ctx, http.MethodHead, oci.Request{Kind: oci.Blob, Repository: repository, Digest: dgst}, nil) //nolint:bodyclose // closeBody does
	if err != nil {
		return 0, err
	}
	closeBody(resp.Body)
	return resp.ContentLength, nil
}

// Blob opens a part of a blob, whether or not the source honours ranges. ctx governs the reading too.
func (c *Client) Blob(ctx context.Context, repository string, dgst digest.Digest, part oci.Range) (*Blob, error) {
	var header http.Header
	if part != (oci.Range{}) {
		header = http.Header{"Range": {part.Header()}}
	}
	resp, err := c.open(ctx, http.MethodGet, oci.Request{Kind: oci.Blob, Repository: repository, Digest: dgst}, header) //nolint:bodyclose // the Blob owns it
	if err != nil {
		return nil, err
	}
	blob, err := c.blobOf(resp, dgst, part)
	if err != nil {
		closeBody(resp.Body)
	}
	return blob, err
}

func (c *Client) blobOf(resp *http.Response, dgst digest.Digest, part oci.Range) (*Blob, error) {
	stated, err := oci.ParseDigest(resp.Header.Get(oci.DigestHeader))
	if err == nil && stated.Algorithm() == dgst.Algorithm() && stated != dgst {
		return nil, c.unreachable(fmt.Errorf("sent blob %s in place of %s", stated, dgst))
	}
	var start int64
	blob := &Blob{Size: resp.ContentLength, Offset: part.Offset, Length: -1}
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusPartialContent:
		if start, blob.Size, err = parseContentRange(resp.Header.Get("Content-Range")); err != nil {
			return nil, c.unreachable(err)
		}
	default:
		return nil, c.unreachable(fmt.Errorf("status %d in place of a blob", resp.StatusCode))
	}
	switch {
	case blob.Size >= 0:
		var ok bool
		if blob.Offset, blob.Length, ok = part.Within(blob.Size); !ok && part != (oci.Range{}) {
			return nil, &Error{Source: c.String(), Kind: ErrRange, Cause: fmt.Errorf("the blob has %d bytes", blob.Size)}
		}
	case part.Length > 0:
		blob.Length = part.Length
	}
	if start > blob.Offset {
		return nil, c.unreachable(fmt.Errorf("the reply starts at byte %d, and does not hold %s", start, part.Header()))
	}
	blob.ReadCloser = &window{client: c, ReadCloser: resp.Body, skip: blob.Offset - start, left: blob.Length}
	return blob, nil
}

func parseContentRange(header string) (start, size int64, err error) {
	span, total, _ := strings.Cut(strings.TrimPrefix(header, "bytes "), "/")
	part, ok := oci.ParseRange("bytes=" + span)
	size = -1
	if total != "*" {
		size, err = strconv.ParseInt(total, 10, 64)
	}
	if !ok || err != nil || part.Length == 0 {
		return 0, 0, errors.New("a 206 reply without a valid Content-Range")
	}
	return part.Offset, size, nil
}

// window cuts the wanted bytes out of a body. A negative left means all that follow.
type window struct {
	io.ReadCloser
	client     *Client
	skip, left int64
}

func (w *window) Read(p []byte) (int, error) {
	if w.skip > 0 {
		skipped, err := io.CopyN(io.Discard, w.ReadCloser, w.skip)
		if w.skip -= skipped; err != nil {
			return 0, w.early(err)
		}
	}
	if w.left < 0 {
		return w.ReadCloser.Read(p)
	}
	if w.left == 0 {
		return 0, io.EOF
	}
	n, err := w.ReadCloser.Read(p[:min(int64(len(p)), w.left)])
	if w.left -= int64(n); w.left == 0 {
		return n, io.EOF
	}
	return n, w.early(err)
}

func (w *window) early(err error) error {
	if errors.Is(err, io.EOF) {
		return w.client.unreachable(io.ErrUnexpectedEOF)
	}
	return err
}
