package bench

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Directories that run.sh provides and removes.
const (
	dataVariable  = "BENCH_DATA"
	tmpfsVariable = "BENCH_TMPFS"
)

// InMemory puts the test's temporary directories on tmpfs, for rows that make many files and do not measure the disk.
// It must come before the first of them.
func InMemory(t testing.TB) {
	t.Setenv("TMPDIR", cmp.Or(os.Getenv(tmpfsVariable), "/dev/shm"))
	t.Setenv(dataVariable, "")
}

// DataDir returns a directory for what a contender stores. When the test ends its large files are emptied, but
// nothing is deleted until all rows have run: ext4 without a journal searches past recently deleted inodes for each
// new one, which the next contender would pay for.
func DataDir(t testing.TB) string {
	if os.Getenv(dataVariable) == "" {
		return t.TempDir()
	}
	dir, err := os.MkdirTemp(os.Getenv(dataVariable), "")
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, filepath.Walk(dir, func(name string, file fs.FileInfo, err error) error {
			if err != nil || file.IsDir() || file.Size() < 64<<10 {
				return err
			}
			return os.Truncate(name, 0)
		}))
	})
	return dir
}

// touchMemory fills so much page cache and frees it. A virtual machine's first use of a page costs several times
// what a later one does, and would be charged to whoever came first.
func touchMemory(t testing.TB, megabytes int) {
	if megabytes == 0 {
		return
	}
	file, err := os.CreateTemp("", "")
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	require.NoError(t, os.Remove(file.Name()))
	piece := make([]byte, 1<<20)
	for range megabytes {
		_, err := file.Write(piece)
		require.NoError(t, err)
	}
}
