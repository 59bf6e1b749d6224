package bench

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

// DistributionOptions configure the peer.
type DistributionOptions struct {
	// Root holds docker/registry/v2. By default it is a new directory.
	Root string
	// ProxyOf is the URL of the upstream, if it is to be a pull-through cache.
	ProxyOf string
}

// Distribution is stock distribution at its fastest: over TLS, but with no authentication, no
// access log and its descriptor cache on.
type Distribution struct {
	*process.Process
	// Host is address:port, and Profile is a plain HTTP listener with net/http/pprof.
	Host, Profile string
	// CA is the PEM certificate to trust, and Transport trusts it.
	CA        []byte
	Transport *http.Transport
}

// StartDistribution starts a peer that ends with the test.
func StartDistribution(t testing.TB, opts DistributionOptions) *Distribution {
	t.Helper()
	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	dir, ca := t.TempDir(), testca.New("distribution")
	d := &Distribution{Host: subnet.Address(1, 5000), Profile: subnet.Address(1, 5001), CA: ca.CertPEM, Transport: testca.Transport(ca.CertPEM)}
	require.NoError(t, ca.Server(subnet.Host(1)).Write(filepath.Join(dir, "server")))
	config := fmt.Sprintf("http: {addr: %q, secret: bench, debug: {addr: %q}, tls: {certificate: %q, key: %q}}\n",
		d.Host, d.Profile, filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key"))
	if opts.ProxyOf != "" {
		config += fmt.Sprintf("proxy: {remoteurl: %q}\n", opts.ProxyOf)
	}
	d.Process, err = process.Start(process.Spec{
		Name: "distribution", Dir: dir, Path: tools.Path(t, tools.Distribution), Env: []string{"OTEL_TRACES_EXPORTER=none"},
		Args: []string{"serve", DistributionConfig(t, cmp.Or(opts.Root, filepath.Join(dir, "data")), config)},
	})
	require.NoError(t, err)
	t.Cleanup(d.Kill)
	t.Cleanup(d.Transport.CloseIdleConnections)
	require.NoError(t, d.Await(t.Context(), process.Listening("tcp", d.Host)))
	return d
}

// DistributionConfig writes a configuration for the storage under root, with more YAML appended, and returns its file.
func DistributionConfig(t testing.TB, root, more string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config.yml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, cache: {blobdescriptor: inmemory}, delete: {enabled: true}}
%s`, root, more), 0o644))
	return file
}

// Target is the path under which the store has its images.
func (d *Distribution) Target() fixture.Target {
	return fixture.Target{Address: d.Host + "/" + platform.InClusterPath, Transport: d.Transport}
}
