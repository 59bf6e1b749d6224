package nodefile

import (
	"context"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriteNarrowsTheModeOfAFileThatIsOtherwiseRight(t *testing.T) {
	path := t.TempDir() + "/a/file"
	require.NoError(t, Write(path, []byte("secret"), 0o644))
	require.NoError(t, Write(path, []byte("secret"), 0o600))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
}

func TestLockHasOneHolder(t *testing.T) {
	dir := t.TempDir()
	once, cancel := context.WithCancel(t.Context())
	cancel()
	unlock, err := Lock(once, dir)
	require.NoError(t, err)
	_, err = Lock(once, dir)
	require.ErrorIs(t, err, context.Canceled)
	go unlock()
	unlock, err = Lock(t.Context(), dir)
	require.NoError(t, err)
	unlock()
}
