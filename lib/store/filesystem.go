package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// probe creates a file in each directory that every write needs, and in the last one that refused.
func (a *space) probe() *Refusal {
	a.mu.Lock()
	blocked := a.blocked
	a.mu.Unlock()
	for _, dir := range []string{a.paths.tree, a.paths.blobs, a.paths.repositories, a.paths.staging, a.paths.own, blocked} {
		if dir == "" {
			continue
		}
		dir = nearestExisting(dir)
		file, err := os.CreateTemp(dir, ".probe-")
		if err == nil {
			err = errors.Join(file.Close(), os.Remove(file.Name()))
		}
		if forbidden(err) {
			return notWritable(dir, err)
		}
	}
	return nil
}

func forbidden(err error) bool { return errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) }

func notWritable(dir string, err error) *Refusal {
	quoted := "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	cause, fix := unix.EACCES, fmt.Sprintf("chown -R %d:%d %s && chmod -R u+rwX %s", os.Getuid(), os.Getgid(), quoted, quoted)
	switch {
	case errors.Is(err, unix.EROFS):
		cause, fix = unix.EROFS, fmt.Sprintf(`mount -o remount,rw "$(findmnt -no TARGET -T %s)"`, quoted)
	case errors.Is(err, unix.EPERM):
		cause, fix = unix.EPERM, "chattr -R -i "+quoted
	}
	return &Refusal{NotWritable, fmt.Sprintf("cannot create files in %s (%v); on the node, run: %s", dir, cause, fix)}
}

// onDedicatedFilesystem answers false whenever it cannot tell.
func onDedicatedFilesystem(p paths, nodeDirs []string) bool {
	root, rootErr := filepath.EvalSymlinks(p.root)
	data, dataErr := filepath.EvalSymlinks(p.data)
	mounts, mountsErr := mountinfo.GetMounts(nil)
	return errors.Join(rootErr, dataErr, mountsErr) == nil && dedicated(mounts, root, data, nodeDirs)
}

// dedicated reports whether a whole filesystem is mounted at the store path or at the store's
// directory, and holds none of the node's directories. In a container the store path is always a
// mount, but a mere directory of the node's disk shows as such in its Root.
func dedicated(mounts []*mountinfo.Info, root, data string, nodeDirs []string) bool {
	own := mountOf(mounts, data)
	if own == nil || own.Root != "/" || own.Mountpoint != root && own.Mountpoint != data {
		return false
	}
	for _, dir := range append([]string{"/"}, nodeDirs...) {
		if other := mountOf(mounts, filepath.Clean(dir)); other != nil && other.Major == own.Major && other.Minor == own.Minor {
			return false
		}
	}
	return true
}

// mountOf returns the deepest mount above a path, and the last of several at one place.
func mountOf(mounts []*mountinfo.Info, path string) *mountinfo.Info {
	var best *mountinfo.Info
	for _, mount := range mounts {
		above := strings.HasPrefix(path+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/")
		if above && (best == nil || len(mount.Mountpoint) >= len(best.Mountpoint)) {
			best = mount
		}
	}
	return best
}
