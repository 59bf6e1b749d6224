// Package pki makes and reads the module's certificate authorities and certificates. Keys are ECDSA P-256.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// clockSkew backdates certificates, so that a node whose clock is behind accepts a new one.
const clockSkew = 24 * time.Hour

// KeyPair is a certificate and its private key, both PEM.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Request describes a certificate. It is good for both ends of a connection.
type Request struct {
	CommonName string
	// Hosts are DNS names and IP addresses.
	Hosts []string
	// Lifetime is cut short to the authority's own. Zero means as long as the authority.
	Lifetime time.Duration
}

// NewAuthority makes a self-signed certificate authority.
func NewAuthority(commonName string, now time.Time, lifetime time.Duration) (KeyPair, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	return sign(template, nil)
}

// Issue makes a certificate signed by the authority p.
func (p KeyPair) Issue(request Request, now time.Time) (KeyPair, error) {
	authority, err := p.TLS()
	if err != nil {
		return KeyPair{}, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: request.CommonName},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    authority.Leaf.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if end := now.Add(request.Lifetime); request.Lifetime > 0 && end.Before(template.NotAfter) {
		template.NotAfter = end
	}
	for _, host := range request.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, &authority)
}

// TLS parses the pair and checks that the key belongs to the certificate.
func (p KeyPair) TLS() (tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("read key pair: %w", err)
	}
	return pair, nil
}

// RenewAt returns when two thirds of a certificate's life, counted from its issue, have passed.
func RenewAt(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(-max(cert.NotAfter.Sub(cert.NotBefore.Add(clockSkew)), 0) / 3)
}

// sign gives the template a new key. A nil authority makes it sign itself.
func sign(template *x509.Certificate, authority *tls.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, fmt.Errorf("generate key: %w", err)
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return KeyPair{}, fmt.Errorf("sign certificate: %w", err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("encode key: %w", err)
	}
	return KeyPair{Cert: encode(certificateBlock, certDER), Key: encode("PRIVATE KEY", keyDER)}, nil
}

func encode(blockType string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der}))
}
