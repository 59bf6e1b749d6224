package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/tools"
)

// DistributionOptions configure the peer.
type DistributionOptions struct {
	// Root holds docker/registry/v2. By default it is a new directory.
	Root string
	// ProxyOf makes it a pull-through cache.
	ProxyOf *Origin
}

// StartDistribution starts stock distribution at its fastest: with no access log and its descriptor cache on.
func StartDistribution(t testing.TB, opts DistributionOptions) *Server {
	t.Helper()
	s, env := newServer(t), []string{"OTEL_TRACES_EXPORTER=none"}
	s.Profile = s.subnet.Address(1, 5001)
	config := fmt.Sprintf("http: {addr: %q, secret: bench, debug: {addr: %q}, tls: {certificate: %q, key: %q}}\n", s.Host, s.Profile, s.pair+".crt", s.pair+".key")
	if opts.ProxyOf != nil {
		config += fmt.Sprintf("proxy: {remoteurl: %q}\n", "https://"+opts.ProxyOf.Host)
		env = append(env, "SSL_CERT_FILE="+opts.ProxyOf.CAFile)
	}
	return s.start(t, tools.Path(t, tools.Distribution), env, "serve", DistributionConfig(t, cmp.Or(opts.Root, DataDir(t)), config))
}

// DistributionConfig writes a configuration for the storage under root, with more YAML appended, and returns its file.
func DistributionConfig(t testing.TB, root, more string) string {
	t.Helper()
	return writeConfig(t, fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, cache: {blobdescriptor: inmemory}, delete: {enabled: true}}
%s`, root, more))
}

func writeConfig(t testing.TB, text string) string {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	return file
}
