package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

const (
	blockSize = 512
	// maxPadding is the most zeros that a tar program puts after the end of an archive, to fill its last record.
	maxPadding = 1 << 20
)

// readTar lists a tar by seeking from one header to the next.
func (b *Bundle) readTar(ctx context.Context, name string, room int) (volume, error) {
	v := volume{name: name}
	parts, err := b.openChunks(name)
	if err != nil {
		return v, err
	}
	size := parts.size()
	stream := io.NewSectionReader(parts, 0, size)
	archive, byPath := tar.NewReader(stream), map[string]*File{}
	// end is where the last entry ends.
	for end := int64(0); ctx.Err() == nil; {
		header, err := archive.Next()
		switch {
		case err == io.EOF && len(v.files) == 0 && size-end < 2*blockSize:
			return v, fmt.Errorf("%w: %s ends before its first file", ErrTruncated, name)
		case err == io.EOF, errors.Is(err, io.ErrUnexpectedEOF) && len(v.files) > 0:
			return v, checkEnd(name, io.NewSectionReader(parts, end, max(size-end, 0)))
		case err != nil && end == 0:
			return v, notATar(name, size, err)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return v, fmt.Errorf("%w: %s ends within a header", ErrTruncated, name)
		case err != nil:
			return v, fmt.Errorf("%w: %s has no header at byte %d: %w", ErrDamaged, name, end, err)
		case len(v.files) >= room:
			return v, errTooManyFiles(name)
		}
		// A SectionReader can always tell where it is.
		start, _ := stream.Seek(0, io.SeekCurrent)
		file := &File{Volume: name, Path: entryPath(header.Name), Size: header.Size}
		switch target := byPath[entryPath(header.Linkname)]; {
		case header.Typeflag == tar.TypeGNUSparse || header.PAXRecords["GNU.sparse.major"] != "" || header.PAXRecords["GNU.sparse.map"] != "":
			return v, fmt.Errorf("%s is stored as a sparse file: make the tar again without --sparse", file)
		case header.Typeflag == tar.TypeLink && target != nil:
			file.Size, file.open, end = target.Size, target.open, start
		case header.Typeflag != tar.TypeReg:
			end = start
			continue
		case header.Size > size-start:
			return v, fmt.Errorf("%w: %s lacks its last %d bytes", ErrTruncated, file, header.Size-(size-start))
		default:
			end = start + (header.Size+blockSize-1)/blockSize*blockSize
			file.open = func() (io.ReadCloser, error) {
				return io.NopCloser(io.NewSectionReader(parts, start, header.Size)), nil
			}
		}
		v.files, byPath[file.Path] = append(v.files, file), file
	}
	return v, ctx.Err()
}

// entryPath is only ever a key and a repository's name, never a path on this machine.
func entryPath(name string) string {
	return strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(name, `\`, "/")), "/")
}

func notATar(name string, size int64, cause error) error {
	if size < blockSize && errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w, or no bundle: %s has only %d bytes", ErrTruncated, name, size)
	}
	return fmt.Errorf("%w, or no bundle: %s does not start as a tar does; if it is compressed, decompress it", ErrDamaged, name)
}

// checkEnd looks at what follows the last whole entry. The padding and the end mark may be absent, since `d8` is not
// known to write them. archive/tar also takes for the end the zeros that an unfinished copy leaves in a file of full size.
func checkEnd(name string, rest *io.SectionReader) error {
	tail, err := io.ReadAll(io.LimitReader(rest, maxPadding+1))
	switch {
	case err != nil:
		return fmt.Errorf("read %s: %w", name, err)
	// This is part of a header, or the header of a long name with no entry after it.
	case len(tail) > 0 && tail[0] != 0:
		return fmt.Errorf("%w: %s ends within a header", ErrTruncated, name)
	case len(tail) > maxPadding || len(bytes.Trim(tail, "\x00")) > 0:
		return fmt.Errorf("%w: %s has zeros where a header should be, %d bytes before its end", ErrDamaged, name, rest.Size())
	}
	return nil
}
