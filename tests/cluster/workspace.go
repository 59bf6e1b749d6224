package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

const (
	workspacePrefix = "registry-cluster-"
	usualNodes      = 4
)

// workspace is all that a cluster has outside its namespaces, and so all that a crash can leave behind: a directory
// and cgroups of the same name. Its owner holds a lock in the directory, which tells it from a leftover.
type workspace struct {
	dir  string
	lock *flock.Flock
}

// newWorkspace also sweeps parent for the leftovers of earlier runs.
func newWorkspace(ctx context.Context, parent string) (_ *workspace, err error) {
	// This lock keeps another sweep from finding this workspace before it is locked.
	guard := flock.New(filepath.Join(parent, "registry-cluster.lock"))
	if err := guard.Lock(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, guard.Unlock()) }()
	if err := sweep(ctx, parent); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, workspacePrefix)
	if err != nil {
		return nil, err
	}
	w := workspaceAt(dir)
	if err := w.lock.Lock(); err != nil {
		return nil, err
	}
	own, err := ownCgroups()
	if err != nil {
		return nil, err
	}
	groups := own.child(filepath.Base(dir))
	// The next run may be in other cgroups, so it could not work these paths out.
	if err := os.WriteFile(w.cgroupList(), []byte(strings.Join(groups, "\n")), 0o600); err != nil {
		return nil, err
	}
	return w, errors.Join(groups.create(), groups.weigh(usualNodes), os.Mkdir(w.disks(), 0o755), os.Mkdir(w.logs(), 0o755))
}

func workspaceAt(dir string) *workspace {
	return &workspace{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
}

func (w *workspace) disks() string      { return filepath.Join(w.dir, "disks") }
func (w *workspace) logs() string       { return filepath.Join(w.dir, "logs") }
func (w *workspace) cgroupList() string { return filepath.Join(w.dir, "cgroups") }

func (w *workspace) cgroups() (cgroups, error) {
	list, err := os.ReadFile(w.cgroupList())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' }), err
}

func (w *workspace) remove(ctx context.Context) error {
	groups, err := w.cgroups()
	if err != nil {
		return err
	}
	if err := groups.remove(ctx); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(w.dir), w.lock.Unlock())
}

func sweep(ctx context.Context, parent string) error {
	dirs, err := filepath.Glob(filepath.Join(parent, workspacePrefix+"*"))
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		// Anybody can make a name in the temporary directory; only our own are believed.
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		leftover := workspaceAt(dir)
		if abandoned, err := leftover.lock.TryLock(); err == nil && abandoned {
			if err := leftover.remove(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
