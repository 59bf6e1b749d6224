// Package testca is a throwaway certificate authority for the parties that tests play: the cluster, an upstream, an Ingress.
package testca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"time"
)

// Pair is a certificate with its key.
type Pair struct {
	Certificate     *x509.Certificate
	Key             *ecdsa.PrivateKey
	CertPEM, KeyPEM []byte
}

// Authority signs certificates.
type Authority struct{ Pair }

// New makes an authority.
func New(name string) *Authority {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	return &Authority{sign(template, nil)}
}

// Server issues a certificate for names and IP addresses.
func (a *Authority) Server(hosts ...string) Pair {
	template := leaf(pkix.Name{CommonName: hosts[0]}, x509.ExtKeyUsageServerAuth)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, &a.Pair)
}

// Client issues a certificate that Kubernetes reads as a user and its groups.
func (a *Authority) Client(user string, groups ...string) Pair {
	return sign(leaf(pkix.Name{CommonName: user, Organization: groups}, x509.ExtKeyUsageClientAuth), &a.Pair)
}

// TLS returns the pair as crypto/tls wants it.
func (p Pair) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{p.Certificate.Raw}, PrivateKey: p.Key, Leaf: p.Certificate}
}

// Write stores the pair as base.crt and base.key.
func (p Pair) Write(base string) error {
	return errors.Join(os.WriteFile(base+".crt", p.CertPEM, 0o644), os.WriteFile(base+".key", p.KeyPEM, 0o600))
}

// Transport trusts only the given PEM bundle, presents the given certificates, and ignores proxy variables.
func Transport(bundle []byte, certificates ...tls.Certificate) *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	return &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: certificates},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     30 * time.Second,
	}
}

func leaf(subject pkix.Name, usage x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{Subject: subject, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage}}
}

// sign makes a self-signed certificate when there is no issuer.
func sign(template *x509.Certificate, issuer *Pair) Pair {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer = &Pair{Certificate: template, Key: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.Key))
	return Pair{
		Certificate: must(x509.ParseCertificate(der)),
		Key:         key,
		CertPEM:     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		KeyPEM:      pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))}),
	}
}

// must is for calls that fail only on a malformed template, which is a mistake in the test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
