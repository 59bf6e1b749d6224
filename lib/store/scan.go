package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"

	"example.com/registry/lib/oci"
)

// found is what the tree holds for one repository.
type found struct {
	layers map[digest.Digest]struct{}
	// revisions is false, and tags is empty, for a link that exists but names nothing.
	revisions map[digest.Digest]bool
	tags      map[string]digest.Digest
}

// leftover is an unfinished upload that distribution left in the tree.
type leftover struct {
	dir     string
	size    int64
	touched time.Time
}

// scanner reads the tree. It fills in the index's blobs, leftovers and problems.
type scanner struct {
	paths        paths
	index        *index
	repositories map[string]*found
	// live says that blobs may be arriving meanwhile.
	live bool
}

func (c *scanner) problem(format string, args ...any) {
	c.index.problems = append(c.index.problems, fmt.Sprintf(format, args...))
}

func (c *scanner) scanBlobs() error {
	shards, err := listDirectory(c.paths.blobs)
	if err != nil {
		return err
	}
	for _, shard := range shards {
		digests, err := listDigests(c.paths.blobs + "/" + shard)
		if err != nil {
			return err
		}
		for _, dgst := range digests {
			size, err := fileSize(c.paths.blob(dgst))
			switch {
			case absent(err) && c.live:
				// Its file may be about to be moved in.
			case absent(err):
				// A crash left the directory empty. If it cannot be removed it is still harmless.
				_ = unix.Rmdir(c.paths.blobDir(dgst))
			case err != nil:
				return err
			default:
				c.index.addBlob(dgst, size)
			}
		}
	}
	return nil
}

func (c *scanner) scanRepositories(name string) error {
	entries, err := listDirectory(c.paths.repository(name))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		switch child := oci.JoinPath(name, entry); {
		case name != "" && entry == "_layers":
			err = c.scanLayers(name)
		case name != "" && entry == "_manifests":
			err = errors.Join(c.scanRevisions(name), c.scanTags(name))
		case name != "" && entry == "_uploads":
			err = c.scanUploads(name)
		case oci.ValidRepository(child):
			err = c.scanRepositories(child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *scanner) repository(name string) *found {
	if c.repositories[name] == nil {
		c.repositories[name] = &found{
			layers:    map[digest.Digest]struct{}{},
			revisions: map[digest.Digest]bool{},
			tags:      map[string]digest.Digest{},
		}
	}
	return c.repositories[name]
}

func (c *scanner) scanLayers(name string) error {
	digests, err := listDigests(c.paths.repository(name) + "/_layers/sha256")
	for _, dgst := range digests {
		// The directory's name says what the link must hold, so its size is proof enough.
		if size, err := fileSize(c.paths.layerDir(name, dgst) + "/link"); err == nil && size >= int64(len(dgst)) {
			c.repository(name).layers[dgst] = struct{}{}
		}
	}
	return err
}

func (c *scanner) scanRevisions(name string) error {
	digests, err := listDigests(c.paths.repository(name) + "/_manifests/revisions/sha256")
	for _, dgst := range digests {
		size, err := fileSize(c.paths.revisionDir(name, dgst) + "/link")
		switch {
		case absent(err): // distribution deletes a manifest by removing just the link
		case err != nil:
			return err
		default:
			c.repository(name).revisions[dgst] = size >= int64(len(dgst))
		}
	}
	return err
}

func (c *scanner) scanTags(name string) error {
	tags, err := listDirectory(c.paths.repository(name) + "/_manifests/tags")
	for _, tag := range tags {
		dgst, err := readLink(c.paths.tagDir(name, tag) + "/current")
		switch {
		case absent(err) || !oci.ValidTag(tag):
		case err != nil:
			return err
		default:
			c.repository(name).tags[tag] = dgst
		}
	}
	return err
}

func (c *scanner) scanUploads(name string) error {
	parent := c.paths.repository(name) + "/_uploads"
	ids, err := listDirectory(parent)
	for _, id := range ids {
		upload := leftover{dir: filepath.Join(parent, id)}
		if info, err := os.Stat(upload.dir + "/data"); err == nil {
			upload.size, upload.touched = info.Size(), info.ModTime()
		}
		c.index.leftovers = append(c.index.leftovers, upload)
	}
	return err
}

// listDigests returns the digests after which a directory's entries are named.
func listDigests(dir string) ([]digest.Digest, error) {
	names, err := listDirectory(dir)
	digests := make([]digest.Digest, 0, len(names))
	for _, name := range names {
		if dgst, err := oci.ParseDigest("sha256:" + name); err == nil {
			digests = append(digests, dgst)
		}
	}
	return digests, err
}

func fileSize(path string) (int64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return 0, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return stat.Size, nil
}
