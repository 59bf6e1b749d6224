package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

const certificateBlock = "CERTIFICATE"

// ParseBundle reads PEM certificates as people paste them: with any line ending, a byte order mark, indentation or
// comments between blocks. Any other kind of block, and any block that does not parse, is an error.
func ParseBundle(bundle string) ([]*x509.Certificate, error) {
	bundle = strings.ReplaceAll(bundle, "\ufeff", "")
	var rest []byte
	for line := range strings.FieldsFuncSeq(bundle, func(r rune) bool { return r == '\r' || r == '\n' }) {
		rest = append(append(rest, strings.TrimSpace(line)...), '\n')
	}
	var certs []*x509.Certificate
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock {
			return nil, fmt.Errorf("PEM block %d is a %.40s, and only CERTIFICATE is allowed", len(certs)+1, block.Type)
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d does not parse: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	// pem.Decode steps over a damaged block without a word.
	if begun := strings.Count(bundle, "-----BEGIN"); begun != len(certs) {
		return nil, fmt.Errorf("%d of %d PEM blocks are damaged or cut short", begun-len(certs), begun)
	}
	if len(certs) == 0 {
		return nil, errors.New("holds no PEM certificate; it should start with -----BEGIN CERTIFICATE-----")
	}
	return certs, nil
}

// EncodeBundle writes certificates as plain PEM.
func EncodeBundle(certs ...*x509.Certificate) string {
	var bundle strings.Builder
	for _, cert := range certs {
		bundle.WriteString(encode(certificateBlock, cert.Raw))
	}
	return bundle.String()
}

// Fingerprint identifies the exact text of a bundle.
func Fingerprint(bundle string) string {
	sum := sha256.Sum256([]byte(bundle))
	return hex.EncodeToString(sum[:8])
}
