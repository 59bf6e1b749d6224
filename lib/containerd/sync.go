package containerd

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/registry/lib/nodefile"
)

// PlatformStateFile lists the directories that Deckhouse wrote, and hands over to the agent.
const PlatformStateFile = "deckhouse_hosts_state.json"

// stagingDir is where a host's directory is made, so that containerd never sees it without its files.
const stagingDir = ".deckhouse-registry-new"

// Conflict is a registry whose pulls do not come to the agent, because someone else configured it.
type Conflict struct {
	Host string
	// Path is the directory that is in the way.
	Path string
}

// Sync makes our files in containerd's registry directory exactly the wanted ones. It leaves
// everything else as it is, and reports the hosts that it therefore could not configure.
func Sync(dir string, wanted []HostDir) ([]Conflict, error) {
	return syncHosts(dir, wanted, nil)
}

// SyncPlatform is Sync on a Deckhouse node, where it also takes over the platform's directories.
func SyncPlatform(dir string, wanted []HostDir) ([]Conflict, error) {
	if len(wanted) == 0 {
		return Sync(dir, nil)
	}
	statePath := filepath.Join(dir, PlatformStateFile)
	state, err := nodefile.Read(statePath)
	if err != nil {
		return nil, err
	}
	var handedOver []string
	if json.Unmarshal(state, &handedOver) != nil {
		// With a damaged list nothing is known to be the platform's; what is left is reported as foreign.
		handedOver = nil
	}
	conflicts, err := syncHosts(dir, wanted, handedOver)
	if err != nil {
		return conflicts, err
	}
	recorded := `["` + DefaultHost + `"]`
	if !ours(filepath.Join(dir, DefaultHost)) {
		recorded = "[]"
	}
	return conflicts, nodefile.Write(statePath, []byte(recorded), 0o644)
}

func syncHosts(dir string, wanted []HostDir, handedOver []string) (conflicts []Conflict, err error) {
	failures := []error{os.RemoveAll(filepath.Join(dir, stagingDir))}
	keep := map[string]bool{}
	for _, host := range wanted {
		path := filepath.Join(dir, host.Name)
		inherited := slices.Contains(handedOver, host.Name) && !ours(path)
		if shadow := shadowOf(host.Name); shadow != "" && exists(filepath.Join(dir, shadow)) && !slices.Contains(handedOver, shadow) {
			conflicts = append(conflicts, Conflict{Host: host.Name, Path: filepath.Join(dir, shadow)})
			continue
		}
		if !inherited && !ours(path) && !vacant(path) {
			conflicts = append(conflicts, Conflict{Host: host.Name, Path: path})
			continue
		}
		keep[host.Name] = true
		err := writeHost(path, host.Files)
		if err == nil && inherited {
			err = removeInherited(path)
		}
		failures = append(failures, err)
	}

	entries, err := os.ReadDir(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		failures = append(failures, err)
	}
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case keep[entry.Name()] || !entry.IsDir():
		case slices.Contains(handedOver, entry.Name()):
			failures = append(failures, os.RemoveAll(path))
		case ours(path):
			failures = append(failures, removeHost(path))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return conflicts, fmt.Errorf("write containerd's registry configuration: %w", err)
	}
	return conflicts, nil
}

// shadowOf returns the name under which containerd looks for a host with a port before it tries host:port.
func shadowOf(host string) string {
	colon := strings.LastIndexByte(host, ':')
	if colon <= strings.LastIndexByte(host, ']') {
		return ""
	}
	return host[:colon] + "_" + host[colon+1:] + "_"
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// ours reports whether we wrote a host's directory, even if a crash has since cut its hosts.toml short.
func ours(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return false
	}
	text, err := nodefile.Read(filepath.Join(path, HostsFile))
	return err == nil && (bytes.HasPrefix(text, []byte(marker)) || bytes.HasPrefix([]byte(marker), text) && exists(filepath.Join(path, CAFile)))
}

// vacant reports whether nothing configures the host. Certificates alone do: containerd uses them
// only while there is no hosts.toml.
func vacant(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return errors.Is(err, fs.ErrNotExist)
	}
	entries, err := os.ReadDir(path)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		extension := filepath.Ext(entry.Name())
		return entry.Name() == HostsFile || extension == ".crt" || extension == ".cert"
	})
}

func writeHost(path string, files []File) error {
	target := path
	if !exists(path) {
		target = filepath.Join(filepath.Dir(path), stagingDir)
	}
	for _, file := range files {
		if err := nodefile.Write(filepath.Join(target, filepath.Base(file.Path)), file.Data, file.Mode); err != nil {
			return err
		}
	}
	if target == path {
		return nil
	}
	return os.Rename(target, path)
}

func removeInherited(path string) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Name() != HostsFile && entry.Name() != CAFile {
			err = errors.Join(err, os.RemoveAll(filepath.Join(path, entry.Name())))
		}
	}
	return err
}

func removeHost(path string) error {
	if err := nodefile.Remove(filepath.Join(path, HostsFile), filepath.Join(path, CAFile)); err != nil {
		return err
	}
	return nodefile.RemoveEmptyDir(path)
}
