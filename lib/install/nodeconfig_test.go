package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/containerd"
	"example.com/registry/lib/install"
)

func TestNodeScriptWritesTextAsTextAndSparesForeignFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's a $HOME `dir`", "host:5000")
	files := []containerd.File{
		{Path: filepath.Join(dir, containerd.CAFile), Mode: 0o644, Data: []byte("-----BEGIN\n")},
		{Path: filepath.Join(dir, containerd.HostsFile), Mode: 0o600, Data: []byte("# ours\n'$(false)' \\n %s \"\nEOF\n")},
	}
	run := func() (string, error) {
		shell := exec.Command("sh")
		shell.Stdin = strings.NewReader(install.NodeScript(files))
		printed, err := shell.CombinedOutput()
		return string(printed), err
	}
	for range 2 {
		printed, err := run()
		require.NoError(t, err, printed)
		for _, file := range files {
			written, err := os.ReadFile(file.Path)
			require.NoError(t, err)
			assert.Equal(t, string(file.Data), string(written))
			info, err := os.Stat(file.Path)
			require.NoError(t, err)
			assert.Equal(t, file.Mode, info.Mode())
		}
	}

	require.NoError(t, os.Remove(files[0].Path))
	require.NoError(t, os.WriteFile(files[1].Path, []byte("# theirs\n"), 0o600))
	printed, err := run()
	require.Error(t, err)
	assert.Contains(t, printed, files[1].Path+" is not from the registry module")
	assert.NoFileExists(t, files[0].Path)
}
