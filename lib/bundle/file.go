package bundle

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/opencontainers/go-digest"

	"example.com/registry/lib/oci"
)

// File is a file in a tar or a directory.
type File struct {
	// Volume is the tar or directory as the user named it, and Path is the file's place in it.
	Volume, Path string
	Size         int64
	open         func() (io.ReadCloser, error)
}

func (f *File) String() string { return fmt.Sprintf("%.300q in %s", f.Path, f.Volume) }

// ReadError is a failure of the bundle's own disk, which trying the registry again would not cure.
type ReadError struct{ error }

func (e ReadError) Unwrap() error { return e.error }

// Open returns the content. progress hears of each read, and ctx ends the reading.
func (f *File) Open(ctx context.Context, progress func(bytes int64)) (io.ReadCloser, error) {
	content, err := f.open()
	if err != nil {
		return nil, ReadError{err}
	}
	return &watched{ReadCloser: content, ctx: ctx, file: f, progress: progress}, nil
}

type watched struct {
	io.ReadCloser
	ctx      context.Context
	file     *File
	read     int64
	progress func(int64)
}

func (w *watched) Read(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.ReadCloser.Read(p)
	w.read += int64(n)
	w.progress(int64(n))
	switch {
	case err == io.EOF && w.read < w.file.Size:
		err = ReadError{fmt.Errorf("%w: %s has shrunk since it was opened", ErrTruncated, w.file)}
	case err != nil && err != io.EOF:
		err = ReadError{fmt.Errorf("read %s: %w", w.file, err)}
	}
	return n, err
}

// Verify reads the file and compares it with a digest.
func (f *File) Verify(ctx context.Context, want digest.Digest, buffers *oci.Buffers, progress func(bytes int64)) error {
	content, err := f.Open(ctx, progress)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	verifier := want.Verifier()
	if _, err := buffers.Copy(verifier, content); err != nil {
		return err
	}
	if !verifier.Verified() {
		return f.mismatch()
	}
	return nil
}

func (f *File) mismatch() error { return fmt.Errorf("%w: %s does not match its digest", ErrDamaged, f) }

func (f *File) readAll(ctx context.Context, limit int64) ([]byte, error) {
	if f.Size > limit {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", f, f.Size, limit)
	}
	content, err := f.Open(ctx, func(int64) {})
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	return io.ReadAll(io.LimitReader(content, f.Size))
}

// chunks reads files as if they were one.
type chunks []chunk

type chunk struct {
	*os.File
	size int64
}

func (c chunks) size() (total int64) {
	for _, part := range c {
		total += part.size
	}
	return total
}

func (c chunks) ReadAt(p []byte, offset int64) (read int, err error) {
	for _, part := range c {
		if offset >= part.size {
			offset -= part.size
			continue
		}
		n, err := part.ReadAt(p[read:read+int(min(int64(len(p)-read), part.size-offset))], offset)
		if read, offset = read+n, 0; err != nil || read == len(p) {
			return read, err
		}
	}
	return read, io.EOF
}

// FileOf returns a file with the given content.
func FileOf(content []byte) *File {
	return &File{Volume: "memory", Size: int64(len(content)), open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }}
}
