package syncer

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"time"

	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

const (
	certificateLifetime = 90 * 24 * time.Hour
	// minCertificateAge keeps an authority near its end, which can only sign for moments, from being
	// asked without pause.
	minCertificateAge = time.Minute
)

// identity is a replica's serving certificate, which it issues itself, and the authorities that it trusts.
// The key is never stored. The zero value serves nobody.
type identity struct {
	signer            pki.KeyPair
	certificate       *tls.Certificate
	trusted           *x509.CertPool
	issuedAt, renewAt time.Time
}

// due also holds when the clock has been set back to before the certificate's start.
func (i identity) due(now time.Time) bool {
	return i.certificate != nil && (now.Before(i.certificate.Leaf.NotBefore) || (now.After(i.renewAt) && now.Sub(i.issuedAt) > minCertificateAge))
}

// renewed returns the identity for a, with the same certificate if that is still good.
func (i identity) renewed(a access, options Options, now time.Time) (identity, error) {
	if a == (access{}) {
		return identity{}, nil
	}
	authorities, err := pki.ParseBundle(a.Trust)
	if err != nil {
		return identity{}, fmt.Errorf("%s of the Secret %s: %w", platform.AccessTrustKey, platform.StoreAccessSecret, err)
	}
	i.trusted = x509.NewCertPool()
	for _, authority := range authorities {
		i.trusted.AddCert(authority)
	}
	if i.signer != a.Signer || i.due(now) {
		if i.certificate, err = issue(a.Signer, options, now); err != nil {
			return identity{}, fmt.Errorf("issue a certificate with the Secret %s: %w", platform.StoreAccessSecret, err)
		}
		i.signer, i.issuedAt, i.renewAt = a.Signer, now, pki.RenewAt(i.certificate.Leaf)
	}
	// Every client would refuse it, where the certificate in use still works.
	if _, err := i.certificate.Leaf.Verify(x509.VerifyOptions{Roots: i.trusted, CurrentTime: now}); err != nil {
		return identity{}, fmt.Errorf("the signer in the Secret %s is not trusted by its %s: %w", platform.StoreAccessSecret, platform.AccessTrustKey, err)
	}
	return i, nil
}

func issue(signer pki.KeyPair, options Options, now time.Time) (*tls.Certificate, error) {
	hosts := []string{options.NodeIP.String()}
	for _, service := range []string{platform.ServiceName, platform.PushService + "." + platform.Namespace + ".svc"} {
		hosts = append(hosts, service, service+".cluster.local")
	}
	pair, err := signer.Issue(pki.Request{CommonName: platform.StoreWorkload, Hosts: hosts, Lifetime: certificateLifetime}, now)
	if err != nil {
		return nil, err
	}
	certificate, err := pair.TLS()
	return &certificate, err
}
