package pki_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/pki"
)

func FuzzBundlesRoundTripAndLoseNoBlock(f *testing.F) {
	authority, err := pki.NewAuthority("test", time.Now(), time.Hour)
	require.NoError(f, err)
	cert := authority.Cert
	for _, seed := range []string{
		"text", cert, cert + cert, authority.Key, cert[:200] + "\n" + cert,
		"\ufeff# ours\r\n  " + strings.ReplaceAll(cert, "\n", " \r\n  "),
		cert[:200] + "\n-\ufeff" + cert[1:],
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		certs, err := pki.ParseBundle(text)
		if err != nil {
			return
		}
		require.Len(t, certs, strings.Count(strings.ReplaceAll(text, "\ufeff", ""), "-----BEGIN"))
		plain := pki.EncodeBundle(certs...)
		again, err := pki.ParseBundle(plain)
		require.NoError(t, err)
		require.Equal(t, plain, pki.EncodeBundle(again...))
		want, got := x509.NewCertPool(), x509.NewCertPool()
		require.True(t, want.AppendCertsFromPEM([]byte(plain)))
		for _, cert := range certs {
			got.AddCert(cert)
		}
		require.True(t, want.Equal(got))
	})
}
