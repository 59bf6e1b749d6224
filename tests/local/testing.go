package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/process"
)

// New starts a cluster that ends with the test. If the test fails, its directory is kept and the end of each log shown.
func New(t testing.TB) *Cluster {
	t.Helper()
	return NewWith(t, Options{})
}

// NewWith is New with options, of which it sets Dir.
func NewWith(t testing.TB, options Options) *Cluster {
	t.Helper()
	// Not t.TempDir: its long name would push the paths of Unix sockets past their limit.
	dir, err := os.MkdirTemp("", "local")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			ShowLogs(t, dir)
		} else {
			require.NoError(t, os.RemoveAll(dir))
		}
	})
	options.Dir = dir
	c, err := Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

// ShowLogs prints the end of each log in a cluster's directory, except the control plane's.
func ShowLogs(t testing.TB, dir string) {
	logs, err := filepath.Glob(filepath.Join(dir, "*.log"))
	require.NoError(t, err)
	for _, log := range logs {
		if name := strings.TrimSuffix(filepath.Base(log), ".log"); name != "etcd" && name != "apiserver" {
			t.Logf("the end of %s:\n%s", log, process.Spec{Name: name, Dir: dir}.LogTail())
		}
	}
}
