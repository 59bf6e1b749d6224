package bench

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

// ZotOptions configure the peer.
type ZotOptions struct {
	// Root holds an OCI layout for each repository, as ZotFiles makes them. By default it is a new directory.
	Root string
	// NoSync is zot's default, under which a power cut can lose what it has acknowledged.
	NoSync bool
	// ProxyOf turns on-demand sync on, and Stream makes that answer while it downloads.
	ProxyOf *Origin
	Stream  bool
}

// StartZot starts zot at its fastest: with no access log, deduplication, collection or search.
func StartZot(t testing.TB, opts ZotOptions) *Server {
	t.Helper()
	s, env := newServer(t), []string(nil)
	config := s.zotListener() + fmt.Sprintf("storage: {rootDirectory: %q, dedupe: false, gc: false, commit: %t}\n", cmp.Or(opts.Root, DataDir(t)), !opts.NoSync)
	if opts.ProxyOf != nil {
		config += fmt.Sprintf(`extensions: {sync: {enable: true, registries: [{urls: [%q], onDemand: true, stream: %t, tlsVerify: true,
  manifestCheckInterval: 1h, syncLegacyCosignTags: false, reqConcurrent: 64, disableHTTP2: true}]}}`, "https://"+opts.ProxyOf.Host, opts.Stream)
		env = []string{"SSL_CERT_FILE=" + opts.ProxyOf.CAFile}
	}
	return s.start(t, tools.Path(t, tools.Zot), env, "serve", writeConfig(t, config))
}

// StartZotCollection starts zot's offline collection of everything untagged under root. It does not end by itself.
func StartZotCollection(t testing.TB, root string) *process.Process {
	t.Helper()
	s := newServer(t)
	config := s.zotListener() + fmt.Sprintf("storage: {rootDirectory: %q, dedupe: false, gc: true, gcDelay: 1ms, gcInterval: 1h, retention: {delay: 1ms}}\n", root)
	run, err := process.Start(process.Spec{Name: "zot", Dir: s.dir, Path: tools.Path(t, tools.Zot), Args: []string{"verify-feature", "retention", writeConfig(t, config)}})
	require.NoError(t, err)
	t.Cleanup(run.Kill)
	return run
}

func (s *Server) zotListener() string {
	return fmt.Sprintf(`log: {level: error}
http: {address: %q, port: "5000", compat: [docker2s2], readTimeout: 10m, writeTimeout: 10m, tls: {cert: %q, key: %q}}
`, s.subnet.Host(1), s.pair+".crt", s.pair+".key")
}
