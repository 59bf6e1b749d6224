package replica

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

// Settings configure a replica's process, which reads them from a JSON file.
type Settings struct {
	// Path defaults to a new directory.
	Path     string
	Budget   int64
	Upstream *upstream.Endpoint

	// Launch fills in the rest. Profile is a plain HTTP listener with net/http/pprof.
	Read, Write, Profile string
	CA, Cert, Key        []byte
}

// Process is a replica in a process of its own.
type Process struct {
	Access
	Settings Settings
	// Run is the latest run.
	Run  *process.Process
	spec process.Spec
}

// Launch starts a replica's process, which ends with the test.
func Launch(t testing.TB, settings Settings) *Process {
	t.Helper()
	program, err := tools.Build(t.Context(), "./tests/replica/standalone")
	require.NoError(t, err)
	subnet, err := loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(subnet.Release)

	p, dir := &Process{Access: newAccess(t)}, t.TempDir()
	p.ReadHost, p.WriteHost = subnet.Address(1, platform.StoreReadPort), subnet.Address(1, platform.StoreWritePort)
	pair := p.CA.Server(subnet.Host(1))
	settings.Read, settings.Write, settings.Profile = p.ReadHost, p.WriteHost, subnet.Address(1, platform.StoreMetricsPort)
	settings.CA, settings.Cert, settings.Key = p.CA.CertPEM, pair.CertPEM, pair.KeyPEM
	if settings.Path == "" {
		settings.Path = filepath.Join(dir, "store")
	}
	encoded, err := json.Marshal(settings)
	require.NoError(t, err)
	file := filepath.Join(dir, "settings.json")
	require.NoError(t, os.WriteFile(file, encoded, 0o600))
	p.Settings, p.spec = settings, process.Spec{Name: "replica", Dir: dir, Path: program, Args: []string{file}}
	p.Restart(t)
	t.Cleanup(func() { p.Run.Kill() })
	return p
}

// Restart kills the process if it runs, and starts it again on the same store and addresses.
func (p *Process) Restart(t testing.TB) {
	t.Helper()
	if p.Run != nil {
		p.Run.Kill()
	}
	p.Transport.CloseIdleConnections()
	run, err := process.Start(p.spec)
	require.NoError(t, err)
	p.Run = run
	require.NoError(t, run.Await(t.Context(), process.Listening("tcp", p.WriteHost)))
}
