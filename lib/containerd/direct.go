package containerd

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// Marker starts the first line of each hosts.toml that the module wrote.
const Marker = marker

// TablesFile returns the file with tables to add to the config.toml of containerd 1.x. It lies beside the registry
// directory dir, and not among the files that containerd imports: it would replace the whole CRI section with it.
func TablesFile(dir string) string {
	return filepath.Join(filepath.Dir(dir), "registry-upstreams", "tables.toml")
}

type login struct {
	Username string `toml:"username"`
	Password string `toml:"password"`
}

func loginOf(e upstream.Endpoint) *login {
	if e.Username == "" && e.Password == "" {
		return nil
	}
	return &login{e.Username, e.Password}
}

func (p plan) url(e upstream.Endpoint) string {
	if p.direct && e.Path != "" {
		return e.URL() + "/v2/" + e.Path
	}
	return e.URL()
}

// RenderDirect returns the hosts.toml files with which containerd follows a table of routes with no agent.
//
// A login is a header. containerd 1.x does not send that to a token service, so the logins are also given as tables
// for its config.toml.
func RenderDirect(table *route.Table, dir string) (files []File, err error) {
	for _, name := range slices.Sorted(maps.Keys(table.Hosts)) {
		hosts := slices.Concat(table.Hosts[name].Sources...)
		rendered, err := plan{hosts: hosts, server: hosts[0], direct: true}.render(filepath.Join(dir, name))
		if err != nil {
			return nil, fmt.Errorf("render %s: %w", name, err)
		}
		files = append(files, rendered...)
	}
	var text tables
	for _, endpoint := range endpointsOf(table) {
		text.addLogin(endpoint)
	}
	return append(files, text.file(TablesFile(dir))), text.err
}

// RenderMirrors is RenderDirect for containerd 1.x without config_path. Its configuration cannot express a path, and
// has one entry for each registry.
func RenderMirrors(table *route.Table, dir string) (files []File, err error) {
	text, path := tables{}, TablesFile(dir)
	for _, name := range slices.Sorted(maps.Keys(table.Hosts)) {
		var urls []string
		for _, endpoint := range slices.Concat(table.Hosts[name].Sources...) {
			urls = append(urls, endpoint.URL())
		}
		text.add(fmt.Sprintf("mirrors.%q", name), map[string][]string{"endpoint": urls})
	}
	for _, endpoint := range endpointsOf(table) {
		text.addLogin(endpoint)
		if endpoint.CA != "" && endpoint.Scheme != "http" {
			ca := File{Path: filepath.Join(filepath.Dir(path), endpoint.DialledHost()+".pem"), Mode: 0o644, Data: []byte(endpoint.CA)}
			text.add(fmt.Sprintf("configs.%q.tls", endpoint.DialledHost()), map[string]string{"ca_file": ca.Path})
			files = append(files, ca)
		}
	}
	return append(files, text.file(path)), text.err
}

// endpointsOf returns each source of a table once.
func endpointsOf(table *route.Table) (endpoints []upstream.Endpoint) {
	for _, name := range slices.Sorted(maps.Keys(table.Hosts)) {
		for _, endpoint := range slices.Concat(table.Hosts[name].Sources...) {
			if !slices.Contains(endpoints, endpoint) {
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return endpoints
}

// tables are those below the CRI plugin's registry table. Their parents are left out, since config.toml may have them
// and TOML allows no table twice.
type tables struct {
	keys []string
	text bytes.Buffer
	err  error
}

// add keeps the first table of a key. Keys are made of checked hosts, which Go and TOML quote alike.
func (t *tables) add(key string, body any) {
	if t.err != nil || slices.Contains(t.keys, key) {
		return
	}
	t.keys = append(t.keys, key)
	fmt.Fprintf(&t.text, "\n[plugins.%q.registry.%s]\n", pluginV2, key)
	t.err = toml.NewEncoder(&t.text).Encode(body)
}

func (t *tables) addLogin(endpoint upstream.Endpoint) {
	if login := loginOf(endpoint); login != nil {
		t.add(fmt.Sprintf("configs.%q.auth", endpoint.DialledHost()), login)
	}
}

func (t *tables) file(path string) File {
	const heading = "# Made from the cluster's RegistryUpstreams. These tables go at the end of containerd's config.toml.\n"
	return File{Path: path, Mode: 0o600, Data: append([]byte(heading), t.text.Bytes()...)}
}
