package bench

import (
	"net/http"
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

// Server is a registry that ours is compared with. It speaks TLS, asks for no account, and ends with the test.
type Server struct {
	*process.Process
	// Host is address:port. Profile is a plain HTTP listener with net/http/pprof, if there is one.
	Host, Profile string
	// CA is the PEM certificate to trust, and Transport trusts it.
	CA        []byte
	Transport *http.Transport

	subnet *loopback.Subnet
	// pair is the base name of its .crt and .key files, in dir.
	dir, pair string
}

// Origin is the upstream of a pull-through cache.
type Origin struct {
	// Host is address:port, and CAFile holds the certificate to trust.
	Host, CAFile string
}

func newServer(t testing.TB) *Server {
	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)
	dir, ca := t.TempDir(), testca.New("peer")
	s := &Server{Host: subnet.Address(1, 5000), CA: ca.CertPEM, Transport: testca.Transport(ca.CertPEM), subnet: subnet, dir: dir, pair: filepath.Join(dir, "server")}
	t.Cleanup(s.Transport.CloseIdleConnections)
	require.NoError(t, ca.Server(subnet.Host(1)).Write(s.pair))
	return s
}

func (s *Server) start(t testing.TB, program string, env []string, args ...string) *Server {
	var err error
	s.Process, err = process.Start(process.Spec{Name: filepath.Base(program), Dir: s.dir, Path: program, Env: append(env, "HOME="+s.dir), Args: args})
	require.NoError(t, err)
	t.Cleanup(s.Kill)
	require.NoError(t, s.Await(t.Context(), process.Listening("tcp", s.Host)))
	return s
}

// Target is the path under which the store has its images.
func (s *Server) Target() fixture.Target {
	return fixture.Target{Address: s.Host + "/" + platform.InClusterPath, Transport: s.Transport}
}

// StartBare starts the limit, ./bare, on a directory of files: an empty one, or what BareFiles made.
func StartBare(t testing.TB, files string) *Server {
	t.Helper()
	program, err := tools.Build(t.Context(), "./tests/bench/bare")
	require.NoError(t, err)
	s := newServer(t)
	return s.start(t, program, nil, s.Host, s.pair, files)
}
