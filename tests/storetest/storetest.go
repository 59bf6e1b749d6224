// Package storetest makes tiny images and puts them straight into a store, for tests that need
// many of them and no network.
package storetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/manifest"
	"example.com/registry/lib/store"
)

// Clock stands still until it is advanced. The zero value is ready to use.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the clock's time.
func (c *Clock) Now() time.Time {
	return time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

// Advance moves the clock forward.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// Open opens a store that closes with the test. The path defaults to a new directory and the reserve to none.
func Open(t testing.TB, opts store.Options) *store.Store {
	t.Helper()
	if opts.Path == "" {
		opts.Path = t.TempDir()
	}
	if opts.Limits.Reserve == nil {
		opts.Limits.Reserve = new(int64)
	}
	opts.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	s, err := store.Open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// Tree returns the root of distribution's tree under a store path.
func Tree(path string) string { return filepath.Join(path, "local_data/docker/registry/v2") }

// BlobFile returns the file that holds a blob under a store path.
func BlobFile(path string, dgst digest.Digest) string {
	return filepath.Join(Tree(path), "blobs/sha256", dgst.Encoded()[:2], dgst.Encoded(), "data")
}

// FlipBit damages a stored blob as a disk would, leaving its size and time of change as they were.
func FlipBit(t testing.TB, path string, dgst digest.Digest, offset int64) {
	t.Helper()
	name := BlobFile(path, dgst)
	info, err := os.Stat(name)
	require.NoError(t, err)
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	content[offset] ^= 1
	require.NoError(t, os.WriteFile(name, content, info.Mode()))
	require.NoError(t, os.Chtimes(name, time.Time{}, info.ModTime()))
}

// Bytes returns size bytes that depend on the seed.
func Bytes(seed string, size int) []byte {
	unit := []byte(digest.FromString(seed))[7:]
	return bytes.Repeat(unit, size/len(unit)+1)[:size]
}

// Image is a manifest or an index with all that it names.
type Image struct {
	MediaType string
	Digest    digest.Digest
	Body      []byte
	// Blobs are the config and then the layers.
	Blobs    [][]byte
	Children []Image
}

// New returns an image with a config of its own and the given layers, or one small layer of its own.
func New(seed string, layers ...[]byte) Image { return newImage(seed, nil, layers) }

// Referrer returns an image whose subject is another.
func Referrer(seed string, subject Image) Image {
	return newImage(seed, new(subject.descriptor()), nil)
}

func newImage(seed string, subject *v1.Descriptor, layers [][]byte) Image {
	if len(layers) == 0 {
		layers = [][]byte{Bytes(seed, 100)}
	}
	img := Image{MediaType: manifest.OCIImage, Blobs: append([][]byte{fmt.Appendf(nil, `{"author":%q}`, seed)}, layers...)}
	doc := v1.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: img.MediaType, Subject: subject}
	doc.Config = describe(v1.MediaTypeImageConfig, img.Blobs[0])
	for _, layer := range layers {
		doc.Layers = append(doc.Layers, describe(v1.MediaTypeImageLayer, layer))
	}
	return img.encoded(doc)
}

// Index returns an index of the images.
func Index(children ...Image) Image {
	doc := v1.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: manifest.OCIIndex}
	for _, child := range children {
		doc.Manifests = append(doc.Manifests, child.descriptor())
	}
	return Image{MediaType: doc.MediaType, Children: children}.encoded(doc)
}

func (img Image) encoded(doc any) Image {
	// These types always encode.
	img.Body, _ = json.Marshal(doc)
	img.Digest = digest.FromBytes(img.Body)
	return img
}

func (img Image) descriptor() v1.Descriptor { return describe(img.MediaType, img.Body) }

func describe(mediaType string, content []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
}

// Layer returns the digest of the last layer.
func (img Image) Layer() digest.Digest { return digest.FromBytes(img.Blobs[len(img.Blobs)-1]) }

// Source serves a blob from memory.
func Source(blob []byte) store.Source {
	return func(context.Context) (io.ReadCloser, int64, error) {
		return io.NopCloser(bytes.NewReader(blob)), int64(len(blob)), nil
	}
}

// PushBlob uploads a blob as a pusher does, unless the store says that it has it.
func PushBlob(ctx context.Context, s *store.Store, repository string, blob []byte) error {
	if _, err := s.CheckBlob(repository, digest.FromBytes(blob)); err == nil {
		return nil
	}
	upload, err := s.StartUpload(ctx, repository)
	if err != nil {
		return err
	}
	if err := upload.Append(ctx, bytes.NewReader(blob), -1, -1); err != nil {
		return err
	}
	return upload.Commit(digest.FromBytes(blob))
}

// Put stores the image whole: as a pusher does if it arrives Pushed, and otherwise as a fill does.
func (img Image) Put(ctx context.Context, s *store.Store, repository, tag string, arrival store.Arrival) (err error) {
	for _, child := range img.Children {
		if err := child.Put(ctx, s, repository, "", arrival); err != nil {
			return err
		}
	}
	for _, blob := range img.Blobs {
		if arrival == store.Pushed {
			err = PushBlob(ctx, s, repository, blob)
		} else {
			_, err = s.Fetch(ctx, repository, digest.FromBytes(blob), Source(blob), nil)
		}
		if err != nil {
			return err
		}
	}
	_, err = s.PutManifest(ctx, repository, tag, img.Body, arrival)
	return err
}

// Push is Put for a push that must succeed.
func (img Image) Push(t testing.TB, s *store.Store, repository, tag string) Image {
	t.Helper()
	require.NoError(t, img.Put(t.Context(), s, repository, tag, store.Pushed))
	return img
}

// Copy is Put for a fill that must succeed.
func (img Image) Copy(t testing.TB, s *store.Store, repository, tag string) Image {
	t.Helper()
	require.NoError(t, img.Put(t.Context(), s, repository, tag, store.Copied))
	return img
}

// Read returns an error unless every byte of the image can be read back, by the tag if one is given.
func (img Image) Read(ctx context.Context, s *store.Store, repository, tag string) error {
	content, err := s.Manifest(repository, tag, img.Digest)
	if err != nil {
		return fmt.Errorf("manifest %s of %s:%s: %w", img.Digest, repository, tag, err)
	}
	if !bytes.Equal(content.Body, img.Body) {
		return fmt.Errorf("%s:%s is %s, not %s", repository, tag, content.Digest, img.Digest)
	}
	for _, child := range img.Children {
		if err := child.Read(ctx, s, repository, ""); err != nil {
			return err
		}
	}
	for _, want := range img.Blobs {
		dgst := digest.FromBytes(want)
		blob, err := s.OpenBlob(repository, dgst)
		if err != nil {
			return fmt.Errorf("blob %s of %s: %w", dgst, img.Digest, err)
		}
		var got bytes.Buffer
		err = blob.CopyTo(ctx, &got, 0, -1)
		blob.Close()
		if err != nil {
			return err
		}
		if !bytes.Equal(got.Bytes(), want) {
			return fmt.Errorf("blob %s has the wrong bytes", dgst)
		}
	}
	return nil
}
