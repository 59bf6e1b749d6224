package oci

import (
	"fmt"
	"strconv"
	"strings"
)

// Range is a part of a blob. The zero value is the whole blob.
type Range struct {
	// Offset is the first byte. A negative one counts back from the end.
	Offset int64
	// Length is the number of bytes; zero means all that follow.
	Length int64
}

// ParseRange reads a Range header that names one range of bytes. For anything else ok is false,
// and HTTP lets the server ignore the header and send the whole blob.
func ParseRange(header string) (r Range, ok bool) {
	spec, ok := strings.CutPrefix(header, "bytes=")
	from, to, dash := strings.Cut(strings.TrimSpace(spec), "-")
	if !ok || !dash {
		return Range{}, false
	}
	// 62 bits leave room for the sums made of these.
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	switch {
	case from == "" && lastErr == nil && last > 0:
		return Range{Offset: -int64(last)}, true
	case firstErr == nil && to == "":
		return Range{Offset: int64(first)}, true
	case firstErr == nil && lastErr == nil && first <= last:
		return Range{Offset: int64(first), Length: int64(last-first) + 1}, true
	}
	return Range{}, false
}

// Header returns the value of the Range header that asks for r.
func (r Range) Header() string {
	switch {
	case r.Offset < 0:
		return fmt.Sprintf("bytes=%d", r.Offset)
	case r.Length == 0:
		return fmt.Sprintf("bytes=%d-", r.Offset)
	}
	return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
}

// Within clips r to a blob of the given size. ok is false if no byte of it is left.
func (r Range) Within(size int64) (offset, length int64, ok bool) {
	offset = r.Offset
	if offset < 0 {
		offset = max(0, size+offset)
	}
	length = max(0, size-offset)
	if r.Length > 0 {
		length = min(length, r.Length)
	}
	return offset, length, length > 0
}

// ContentRange returns the Content-Range header of a 206 reply.
func ContentRange(offset, length, size int64) string {
	return fmt.Sprintf("bytes %d-%d/%d", offset, offset+length-1, size)
}
