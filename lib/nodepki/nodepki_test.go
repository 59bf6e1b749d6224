package nodepki

import (
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/testca"
)

const host = "127.9.9.1"

func renewed(t *testing.T, dir Dir, now time.Time) Identity {
	t.Helper()
	require.NoError(t, dir.Renew(host, now))
	identity, err := dir.Load()
	require.NoError(t, err)
	require.NoError(t, verify(identity, identity.CA, now))
	return identity
}

func verify(identity Identity, ca string, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	_, err := identity.Certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

func TestYesterdaysBundleAlwaysVerifiesTodaysCertificate(t *testing.T) {
	dir, now := Dir(t.TempDir()), time.Now()
	previous := renewed(t, dir, now)
	serials := map[string]bool{}
	for range 3 * 365 {
		now = now.Add(Overlap)
		identity := renewed(t, dir, now)
		require.NoError(t, verify(identity, previous.CA, now))
		serials[identity.Certificate.Leaf.SerialNumber.String()] = true
		previous = identity
	}
	assert.Len(t, serials, 5)
	authorities, err := dir.authorities()
	require.NoError(t, err)
	assert.Len(t, authorities, 2)
}

func TestANodeRecoversByItself(t *testing.T) {
	dir, now := Dir(t.TempDir()), time.Now()
	renewed(t, dir, now)
	for _, name := range []string{CAFile, CertFile, KeyFile} {
		require.NoError(t, os.Truncate(dir.path(name), 40))
		renewed(t, dir, now)
	}
	renewed(t, dir, now.Add(5*Lifetime))
	renewed(t, dir, now.Add(-Lifetime))
	require.NoError(t, dir.Remove())
	assert.NoDirExists(t, string(dir))
}

func TestSuppliedFilesAreOnlyRead(t *testing.T) {
	dir, ca := Dir(t.TempDir()), testca.New("platform")
	pair := ca.Server(host)
	require.NoError(t, os.WriteFile(dir.path(CAFile), ca.CertPEM, 0o644))
	require.NoError(t, pair.Write(dir.path("agent")))
	require.NoError(t, dir.Renew(host, time.Now().Add(100*Lifetime)))
	require.NoError(t, dir.Remove())
	identity, err := dir.Load()
	require.NoError(t, err)
	assert.Equal(t, pair.Certificate, identity.Certificate.Leaf)

	require.NoError(t, testca.New("another").Server(host).Write(dir.path("agent")))
	_, err = dir.Load()
	assert.ErrorContains(t, err, "did not issue")
}
