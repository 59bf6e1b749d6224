// Package nodefile writes the files that the module keeps on a node, which other programs read at any moment.
package nodefile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// Write makes the file hold data with exactly that mode, replacing it atomically and durably. A
// file that is already right is not touched. The temporary file's name starts with a dot, which
// keeps the kubelet from reading it as a pod.
func Write(path string, data []byte, mode fs.FileMode) error {
	if Holds(path, data, mode) {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// renameio.WriteFile would keep the mode of the file that it replaces.
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	if _, err = pending.Write(data); err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	return errors.Join(err, pending.Cleanup())
}

// Holds reports whether Write would have nothing to do.
func Holds(path string, data []byte, mode fs.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(data)) {
		return false
	}
	present, err := os.ReadFile(path)
	return err == nil && bytes.Equal(present, data)
}

// Read returns a file's content, or nothing if there is no such file.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Remove deletes those of the files that exist.
func Remove(paths ...string) error {
	var failures []error
	for _, path := range paths {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// RemoveEmptyDir deletes a directory, unless it holds someone else's files or is a mount point.
func RemoveEmptyDir(path string) error {
	err := Remove(path)
	if errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return err
}
