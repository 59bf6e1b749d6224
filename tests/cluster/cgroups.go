package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/registry/tests/process"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroups are the directories of one group, one in each hierarchy. Each node needs a subtree of its own, or its
// kubelet takes the other nodes' pods for orphans.
type cgroups []string

// ownCgroups returns where this process may make groups.
func ownCgroups() (cgroups, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var own cgroups
	for line := range strings.Lines(string(membership)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			own = append(own, filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2]))
		}
	}
	if own == nil {
		// With cgroup v2 only the root may have both processes and children with controllers.
		return cgroups{cgroupRoot}, nil
	}
	return own, nil
}

func (c cgroups) child(name string) cgroups {
	children := make(cgroups, len(c))
	for i, dir := range c {
		children[i] = filepath.Join(dir, name)
	}
	return children
}

func (c cgroups) create() error {
	for _, dir := range c {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := inherit(dir); err != nil {
			return err
		}
	}
	return nil
}

// inherit gives a new group what it does not get by itself: the parent's controllers in v2, its CPUs in v1.
func inherit(dir string) error {
	parent := filepath.Dir(dir)
	if controllers, err := os.ReadFile(filepath.Join(parent, "cgroup.controllers")); err == nil {
		enable := "+" + strings.Join(strings.Fields(string(controllers)), " +")
		return os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte(enable), 0)
	}
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
			if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// weigh gives the groups the CPU share of so many processes. By default all nodes together would count as one.
func (c cgroups) weigh(processes int) (err error) {
	for _, dir := range c {
		for file, one := range map[string]int{"cpu.shares": 1024, "cpu.weight": 100} {
			if _, absent := os.Stat(filepath.Join(dir, file)); absent == nil {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), fmt.Append(nil, processes*one), 0))
			}
		}
	}
	return err
}

// remove succeeds only once every process in the groups has ended, so it is also the way to wait for that.
func (c cgroups) remove(ctx context.Context) error {
	return process.Poll(ctx, func(context.Context) error {
		var dirs []string
		for _, top := range c {
			err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return err
			})
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		for _, dir := range slices.Backward(dirs) {
			if err := os.Remove(dir); err != nil {
				return err
			}
		}
		return nil
	})
}
