// Package containerd writes the hosts.toml files that send containerd's pulls to the agent, and
// reads containerd's own configuration to see whether it will use them.
package containerd

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// Names in containerd's registry directory.
const (
	HostsFile = "hosts.toml"
	// CAFile does not end in .crt, which containerd would pick up by itself.
	CAFile = "deckhouse-registry-ca.pem"
	// DefaultHost is the directory for every registry that has none of its own.
	DefaultHost = "_default"
)

// The first line of a hosts.toml is what makes it ours.
const (
	marker = "# Managed by the Deckhouse registry module"
	banner = marker + ", format 1. Remove this line to take the file over.\n"
)

// Options say what stands between containerd and the registries on a node.
type Options struct {
	// Dir is containerd's config_path.
	Dir string
	// Agent is the agent's host and port. Empty renders the files of a node that has no agent yet,
	// which pulls from the replicas alone until an agent takes the files over.
	Agent   string
	AgentCA string
	// Default also sends all other registries to the agent first, as Deckhouse expects.
	Default bool
}

// HostDir is the directory of one registry.
type HostDir struct {
	Name string
	// Files are in the order in which they must be written.
	Files []File
}

// File is a file to put on a node.
type File struct {
	Path string
	Mode fs.FileMode
	Data []byte
}

// Render returns the directories for a table, sorted by name.
//
// containerd tries the hosts of a file in order, and then its server, which it takes to be the
// original registry unless told otherwise. Only a registry that is still a source is left as the
// server. Everywhere else the first host is named again: the original may not exist, may hold
// other images, or lies beyond an air gap, and a second try costs nothing.
func Render(table *route.Table, options Options) ([]HostDir, error) {
	var agent []upstream.Endpoint
	if options.Agent != "" {
		agent = []upstream.Endpoint{{Scheme: "https", Host: options.Agent, CA: options.AgentCA}}
	}
	plans := map[string]plan{}
	if options.Default && len(table.Hosts) > 0 {
		plans[DefaultHost] = plan{hosts: agent}
	}
	for name, host := range table.Hosts {
		p := plan{hosts: slices.Concat(agent, table.Replicas), originCA: host.Origin.CA}
		if host.Role == route.Routed {
			p.hosts = agent
		}
		if host.Role == route.Replica || len(p.hosts) == 0 {
			continue
		}
		p.server = p.hosts[0]
		if host.Role == route.Source {
			// The upstream's credentials stay in the agent: here a pod's own pull secret applies.
			p.server = upstream.Endpoint{Scheme: host.Origin.Scheme, Host: host.Origin.Host}
		}
		plans[name] = p
	}

	var dirs []HostDir
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		files, err := plans[name].render(filepath.Join(options.Dir, name))
		if err != nil {
			return nil, fmt.Errorf("render %s: %w", name, err)
		}
		dirs = append(dirs, HostDir{Name: name, Files: files})
	}
	return dirs, nil
}

// plan is what one hosts.toml says.
type plan struct {
	hosts  []upstream.Endpoint
	server upstream.Endpoint
	// originCA is also needed for the agent's entry, whose client asks a relayed challenge's token service.
	originCA string
	// direct hosts are plain registries, which know nothing of the name that an image was asked for under.
	direct bool
}

type hostConfig struct {
	Server       string            `toml:"server,omitempty"`
	Capabilities []string          `toml:"capabilities"`
	CA           []string          `toml:"ca,omitempty"`
	Header       map[string]string `toml:"header,omitempty"`
	OverridePath bool              `toml:"override_path,omitempty"`
	// Auth is read only by Deckhouse's build of containerd.
	Auth *login `toml:"auth,omitempty"`
}

func (p plan) render(dir string) ([]File, error) {
	var files []File
	var caPaths []string
	if bundle := p.bundle(); bundle != "" {
		files = []File{{Path: filepath.Join(dir, CAFile), Mode: 0o644, Data: []byte(bundle)}}
		caPaths = []string{files[0].Path}
	}
	configOf := func(e upstream.Endpoint) hostConfig {
		config := hostConfig{Capabilities: []string{"pull", "resolve"}}
		// Given TLS settings, containerd would try HTTPS on an HTTP host first.
		if e.Scheme != "http" {
			config.CA = caPaths
		}
		if e.HasLogin() {
			config.Header = map[string]string{"Authorization": oci.BasicAuthorization(e.Username, e.Password)}
		}
		if p.direct {
			config.OverridePath, config.Auth = e.Path != "", loginOf(e)
		}
		return config
	}

	text := bytes.NewBufferString(banner)
	if p.server.Host != "" {
		root := configOf(p.server)
		root.Server = p.url(p.server)
		if p.server.Host != p.hosts[0].Host {
			// The file must not take from the node its way of pushing to the original registry.
			root.Capabilities = append(root.Capabilities, "push")
		}
		if err := toml.NewEncoder(text).Encode(root); err != nil {
			return nil, err
		}
	}
	// The order of the tables is the order of the tries, so each is encoded by itself.
	seen := map[string]bool{}
	for _, host := range p.hosts {
		if seen[p.url(host)] {
			continue
		}
		seen[p.url(host)] = true
		table, err := toml.Marshal(map[string]map[string]hostConfig{"host": {p.url(host): configOf(host)}})
		if err != nil {
			return nil, err
		}
		text.WriteByte('\n')
		text.Write(bytes.TrimPrefix(table, []byte("[host]\n")))
	}
	return append(files, File{Path: filepath.Join(dir, HostsFile), Mode: 0o600, Data: bytes.Clone(text.Bytes())}), nil
}

// bundle joins all that the file trusts, so that one stable name serves whichever hosts come and go.
func (p plan) bundle() string {
	var bundle strings.Builder
	for _, host := range append(slices.Clone(p.hosts), upstream.Endpoint{CA: p.originCA}) {
		if ca := strings.TrimSpace(host.CA); !strings.Contains(bundle.String(), ca) {
			bundle.WriteString(ca + "\n")
		}
	}
	return bundle.String()
}
