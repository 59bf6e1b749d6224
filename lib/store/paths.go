package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"
)

const (
	dirMode  = 0o755
	fileMode = 0o644
)

// paths names every file of a store. Its arguments are validated, so plain joining is safe.
type paths struct {
	root, data string
	// The tree, in distribution's format.
	tree, blobs, repositories string
	// Our own files, beside it.
	own, journal, staging, damaged string
}

func newPaths(root string) paths {
	p := paths{root: filepath.Clean(root), data: filepath.Join(root, "local_data")}
	p.tree = p.data + "/docker/registry/v2"
	p.blobs, p.repositories = p.tree+"/blobs/sha256", p.tree+"/repositories"
	p.own = p.data + "/store"
	p.journal, p.staging, p.damaged = p.own+"/journal", p.own+"/staging", p.own+"/damaged"
	return p
}

func (p paths) create() error {
	for _, dir := range []string{p.blobs, p.repositories, p.staging} {
		if err := makeDurableDirectory(dir); err != nil {
			return err
		}
	}
	return nil
}

func (p paths) blobDir(dgst digest.Digest) string {
	hex := dgst.Encoded()
	return p.blobs + "/" + hex[:2] + "/" + hex
}

func (p paths) blob(dgst digest.Digest) string { return p.blobDir(dgst) + "/data" }

func (p paths) repository(name string) string { return p.repositories + "/" + name }

func (p paths) layerDir(repository string, dgst digest.Digest) string {
	return p.repository(repository) + "/_layers/sha256/" + dgst.Encoded()
}

func (p paths) revisionDir(repository string, dgst digest.Digest) string {
	return p.repository(repository) + "/_manifests/revisions/sha256/" + dgst.Encoded()
}

func (p paths) tagDir(repository, tag string) string {
	return p.repository(repository) + "/_manifests/tags/" + tag
}

// makeDirectory is os.MkdirAll at one system call in the usual case, that only the last part is new.
func makeDirectory(dir string) error {
	err := os.Mkdir(dir, dirMode)
	if errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, dirMode)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// makeDurableDirectory also syncs the parent of each directory that it makes.
func makeDurableDirectory(dir string) error {
	err := os.Mkdir(dir, dirMode)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeDurableDirectory(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, dirMode)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return syncDirectory(filepath.Dir(dir))
}

func syncDirectory(dir string) error {
	file, err := openFile(dir, unix.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// openFile is os.OpenFile without its attempt to add the file to the network poller, which costs
// five system calls and always fails for a file on disk.
func openFile(path string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, fileMode)
		switch {
		case err == nil:
			return os.NewFile(uintptr(fd), path), nil
		case !errors.Is(err, unix.EINTR):
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// writeLink does not sync: the journal restores a link that a power cut loses or leaves empty.
func writeLink(dir string, dgst digest.Digest) error {
	if err := makeDirectory(dir); err != nil {
		return err
	}
	file, err := openFile(dir+"/link", unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.WriteString(string(dgst))
	return errors.Join(err, file.Close())
}

// replaceLink syncs, because an old value that came back would look like another program's write.
func replaceLink(dir string, dgst digest.Digest) error {
	if err := makeDirectory(dir); err != nil {
		return err
	}
	if err := renameio.WriteFile(dir+"/link", []byte(dgst), fileMode, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncDirectory(dir)
}

// readLink returns an empty digest for a link that is there but names nothing.
func readLink(dir string) (digest.Digest, error) {
	file, err := openFile(dir+"/link", unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	var text [128]byte
	// An empty or unreadable file fails the check below.
	n, _ := file.Read(text[:])
	dgst := digest.Digest(strings.TrimSpace(string(text[:n])))
	if checkDigest(dgst) != nil {
		dgst = ""
	}
	return dgst, file.Close()
}

// removeLeaf removes a directory that should hold just the named file, and whatever else it holds.
func removeLeaf(dir, name string) error {
	if unix.Unlink(dir+"/"+name) == nil && unix.Rmdir(dir) == nil {
		return nil
	}
	return os.RemoveAll(dir)
}

// listDirectory returns unsorted names, and none for a directory that does not exist.
func listDirectory(dir string) ([]string, error) {
	file, err := openFile(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	names, err := file.Readdirnames(0)
	return names, errors.Join(err, file.Close())
}

func emptyDirectory(dir string) error {
	names, err := listDirectory(dir)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(dir+"/"+name))
	}
	return err
}

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

func nearestExisting(path string) string {
	for {
		if _, err := os.Stat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}
