package oci

import (
	// go-digest only accepts algorithms whose hash is linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Limits on names.
const (
	MaxRepositoryLength = 255
	MaxTagLength        = 128
)

// ValidRepository reports whether name is slash-separated components, each made of runs of
// lower-case letters and digits joined by ".", "_", "__" or any number of "-".
func ValidRepository(name string) bool {
	if name == "" || len(name) > MaxRepositoryLength {
		return false
	}
	for i := 0; i < len(name); {
		if lowerAlphanumeric(name[i]) {
			i++
			continue
		}
		start := i
		for i < len(name) && !lowerAlphanumeric(name[i]) {
			i++
		}
		if start == 0 || i == len(name) || !validSeparator(name[start:i]) {
			return false
		}
	}
	return true
}

func validSeparator(s string) bool {
	return s == "/" || s == "." || s == "_" || s == "__" || strings.Trim(s, "-") == ""
}

func lowerAlphanumeric(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

// ValidTag reports whether tag is letters, digits, "_", "." and "-", and starts with neither of the last two.
func ValidTag(tag string) bool {
	if tag == "" || len(tag) > MaxTagLength || tag[0] == '.' || tag[0] == '-' {
		return false
	}
	for i := range len(tag) {
		c := tag[i]
		if !lowerAlphanumeric(c) && (c < 'A' || c > 'Z') && c != '_' && c != '.' && c != '-' {
			return false
		}
	}
	return true
}

// ParseDigest accepts what digest.Parse accepts, without its regular expressions. Its error is an *Error.
func ParseDigest(s string) (digest.Digest, error) {
	name, encoded, _ := strings.Cut(s, ":")
	algorithm := digest.Algorithm(name)
	valid := algorithm.Available() && len(encoded) == 2*algorithm.Size()
	for i := 0; valid && i < len(encoded); i++ {
		c := encoded[i]
		valid = '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
	}
	if !valid {
		return "", Errorf(DigestInvalid, "invalid digest %.140q", s)
	}
	return digest.Digest(s), nil
}

// ParseReference tells a tag from a digest and validates it. Its error is an *Error.
func ParseReference(reference string) (tag string, dgst digest.Digest, err error) {
	if strings.Contains(reference, ":") {
		dgst, err = ParseDigest(reference)
		return "", dgst, err
	}
	if !ValidTag(reference) {
		// The conformance suite expects 404 for a tag that cannot exist.
		return "", "", Errorf(ManifestUnknown, "invalid tag %.140q", reference)
	}
	return reference, "", nil
}

// CutPath returns what follows prefix in repository, comparing whole components: "a/b" is under
// "a" and "a/b" but not under "a/bc". Slashes around prefix are ignored, and an empty one matches all.
func CutPath(repository, prefix string) (relative string, ok bool) {
	prefix = strings.Trim(prefix, "/")
	if prefix == "" {
		return repository, true
	}
	rest, ok := strings.CutPrefix(repository, prefix)
	if !ok || rest != "" && rest[0] != '/' {
		return "", false
	}
	return strings.TrimPrefix(rest, "/"), true
}

// JoinPath is the inverse of CutPath. Either part may be empty.
func JoinPath(prefix, relative string) string {
	prefix = strings.Trim(prefix, "/")
	if prefix == "" || relative == "" {
		return prefix + relative
	}
	return prefix + "/" + relative
}
