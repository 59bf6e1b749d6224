// Package nodepki keeps the agent's certificate. It is made on the node, under an authority whose
// key is thrown away at once, so renewing it needs nothing but the node. Files that someone else
// supplies, as Deckhouse does, are only read.
package nodepki

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"example.com/registry/lib/nodefile"
	"example.com/registry/lib/pki"
)

// Files in the directory.
const (
	CAFile   = "ca.crt"
	CertFile = "agent.crt"
	KeyFile  = "agent.key"
	// nextFile holds a certificate and its key while its authority becomes known.
	nextFile = "next.pem"
)

const (
	authorityName = "deckhouse-registry-node"
	// Lifetime is that of a certificate; it is renewed after two thirds of it.
	Lifetime = 365 * 24 * time.Hour
	// Overlap is how long a new authority is trusted before it is used. A pull reads the CA once, when it starts.
	Overlap = 24 * time.Hour
)

// Dir is the directory of the certificate.
type Dir string

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Identity is what the agent serves, and the bundle that verifies it.
type Identity struct {
	Certificate tls.Certificate
	CA          string
}

// Load reads the files. It fails while they do not belong together, as between two writes.
func (d Dir) Load() (Identity, error) {
	certificate, err := tls.LoadX509KeyPair(d.path(CertFile), d.path(KeyFile))
	if err != nil {
		return Identity{}, fmt.Errorf("read the agent's certificate in %s: %w", d, err)
	}
	authorities, err := d.authorities()
	if err != nil {
		return Identity{}, err
	}
	if !signedBy(certificate, authorities) {
		return Identity{}, fmt.Errorf("%s did not issue %s", d.path(CAFile), CertFile)
	}
	return Identity{Certificate: certificate, CA: pki.EncodeBundle(authorities...)}, nil
}

func (d Dir) authorities() ([]*x509.Certificate, error) {
	bundle, err := nodefile.Read(d.path(CAFile))
	if err != nil {
		return nil, err
	}
	authorities, err := pki.ParseBundle(string(bundle))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.path(CAFile), err)
	}
	return authorities, nil
}

func signedBy(certificate tls.Certificate, authorities []*x509.Certificate) bool {
	top, err := x509.ParseCertificate(certificate.Certificate[len(certificate.Certificate)-1])
	return err == nil && slices.ContainsFunc(authorities, func(authority *x509.Certificate) bool {
		return top.Equal(authority) || top.CheckSignatureFrom(authority) == nil
	})
}

// foreign reports whether someone else supplies the files.
func (d Dir) foreign() bool {
	if authorities, err := d.authorities(); err == nil {
		return authorities[0].Subject.CommonName != authorityName
	}
	certificate, err := tls.LoadX509KeyPair(d.path(CertFile), d.path(KeyFile))
	return err == nil && certificate.Leaf.Issuer.CommonName != authorityName
}

// Renew makes the certificate for loopback and host, or takes the next step in replacing it. A
// certificate that is missing, damaged or out of date is replaced at once; one that still works
// only after Overlap. Every step can be repeated after a crash.
func (d Dir) Renew(host string, now time.Time) error {
	if d.foreign() {
		return nil
	}
	// Whatever cannot be read is made anew.
	authorities, _ := d.authorities()
	usable := func(certificate tls.Certificate, err error) bool {
		return err == nil && signedBy(certificate, authorities) && certificate.Leaf.VerifyHostname(host) == nil &&
			!now.Before(certificate.Leaf.NotBefore) && now.Before(certificate.Leaf.NotAfter)
	}
	current, err := tls.LoadX509KeyPair(d.path(CertFile), d.path(KeyFile))
	works := usable(current, err)
	if works && now.Before(pki.RenewAt(current.Leaf)) {
		return nil
	}

	next, err := tls.LoadX509KeyPair(d.path(nextFile), d.path(nextFile))
	if !usable(next, err) {
		authorities = slices.DeleteFunc(authorities, func(a *x509.Certificate) bool { return !works || current.Leaf.CheckSignatureFrom(a) != nil })
		if next, err = d.stage(host, now, authorities); err != nil {
			return fmt.Errorf("make the agent's certificate: %w", err)
		}
	}
	if issued := next.Leaf.NotAfter.Add(-Lifetime); works && now.Before(issued.Add(Overlap)) {
		return nil
	}
	return d.promote(next)
}

func (d Dir) stage(host string, now time.Time, trusted []*x509.Certificate) (tls.Certificate, error) {
	authority, err := pki.NewAuthority(authorityName, now, Lifetime)
	if err != nil {
		return tls.Certificate{}, err
	}
	hosts := slices.Compact([]string{host, "127.0.0.1", "::1", "localhost"})
	pair, err := authority.Issue(pki.Request{CommonName: "registry-agent", Hosts: hosts}, now)
	if err != nil {
		return tls.Certificate{}, err
	}
	if err := nodefile.Write(d.path(CAFile), []byte(authority.Cert+pki.EncodeBundle(trusted...)), 0o644); err != nil {
		return tls.Certificate{}, err
	}
	if err := nodefile.Write(d.path(nextFile), []byte(pair.Cert+pair.Key), 0o600); err != nil {
		return tls.Certificate{}, err
	}
	return pair.TLS()
}

func (d Dir) promote(next tls.Certificate) error {
	key, err := x509.MarshalPKCS8PrivateKey(next.PrivateKey)
	if err != nil {
		return err
	}
	err = errors.Join(
		nodefile.Write(d.path(KeyFile), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
		nodefile.Write(d.path(CertFile), []byte(pki.EncodeBundle(next.Leaf)), 0o644),
	)
	if err != nil {
		return fmt.Errorf("write the agent's certificate: %w", err)
	}
	return nodefile.Remove(d.path(nextFile))
}

// Remove deletes the files if they are ours, and then the directory if that leaves it empty.
func (d Dir) Remove() error {
	if d.foreign() {
		return nil
	}
	if err := nodefile.Remove(d.path(nextFile), d.path(KeyFile), d.path(CertFile), d.path(CAFile)); err != nil {
		return err
	}
	return nodefile.RemoveEmptyDir(string(d))
}
