package containerd

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/route"
)

func FuzzTextStaysTextInHostsFiles(f *testing.F) {
	f.Add("up.test:5000", "/ee", "vendor.test", "licence")
	f.Add("[::1]:443", "", "docker.io", "\"\n[host.x]\n'''\\\x7f")
	f.Add("up.test\"\n[host.x]", "a/../b", "..", "")
	f.Fuzz(func(t *testing.T, host, path, match, password string) {
		// Passwords reach a node in JSON.
		password = strings.ToValidUTF8(password, "?")
		endpoint := route.Endpoint{Host: host, Path: path, CA: "CA", Auth: route.Auth{Username: "u", Password: password}}
		replica := endpoint
		replica.Host = "10.0.0.9:4281"
		routes := []route.Route{{Match: match, Endpoint: endpoint}}
		table, err := route.Compile(route.Layout{
			Backends:         []route.Backend{{Name: route.Storage, Endpoint: replica}, {Name: route.Upstream, Endpoint: endpoint}},
			AdditionalRoutes: routes,
		}, "")
		if err != nil {
			return
		}
		options := withAgent("/certs.d")
		dirs, err := Render(table, options)
		require.NoError(t, err)
		table, err = route.Compile(route.Layout{AdditionalRoutes: routes}, "")
		require.NoError(t, err)
		files, err := RenderDirect(table, options.Dir)
		require.NoError(t, err)
		files, last := files[:len(files)-1], files[len(files)-1]
		var tables struct {
			Plugins map[string]struct {
				Registry struct {
					Configs map[string]struct{ Auth login }
				}
			}
		}
		require.NoError(t, toml.Unmarshal(last.Data, &tables), "%s", last.Data)
		source := endpointsOf(table)[0]
		require.Equal(t, map[string]struct{ Auth login }{source.DialledHost(): {*loginOf(source)}}, tables.Plugins[pluginV2].Registry.Configs)
		for _, dir := range dirs {
			files = append(files, dir.Files...)
		}
		require.NotEmpty(t, files)
		for _, file := range files {
			require.Equal(t, options.Dir, filepath.Dir(filepath.Dir(file.Path)))
			if filepath.Base(file.Path) != HostsFile {
				continue
			}
			var decoded struct {
				Host map[string]hostConfig `toml:"host"`
			}
			require.NoError(t, toml.Unmarshal(file.Data, &decoded), "%s", file.Data)
			require.NotEmpty(t, decoded.Host)
			for url, config := range decoded.Host {
				name, _, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
				require.Contains(t, []string{options.Agent, replica.Host, strings.ToLower(host)}, name)
				if name != options.Agent {
					require.Equal(t, map[string]string{"Authorization": oci.BasicAuthorization("u", password)}, config.Header)
				}
			}
		}
	})
}

func FuzzAnImportedConfigReadsTheSame(f *testing.F) {
	const v2, v3 = "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\n", "version = 3\n[plugins.'io.containerd.cri.v1.images']\n"
	for _, seed := range []string{
		v2 + "sandbox_image = 'p:1'\nregistry.config_path = '/x:/etc/containerd/certs.d/'",
		v2 + "registry.mirrors.'docker.io'.endpoint = ['https://m.test']\ncontainerd.discard_unpacked_layers = true",
		v3 + "pinned_images.sandbox = 'p:2'\nmax_concurrent_downloads = 8",
		v3 + "registry.configs.'a.test'.auth.username = 'me'",
		"imports = ['conf.d/*.toml', 'config.toml']\n" + v2,
	} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		var file struct {
			Imports []string `toml:"imports"`
		}
		// Only the test's own files may be read.
		if toml.Unmarshal([]byte(text), &file) != nil || slices.ContainsFunc(file.Imports, func(name string) bool { return !filepath.IsLocal(name) }) {
			return
		}
		put(t, dir+"/inner/config.toml", text)
		put(t, dir+"/config.toml", "imports = ['inner/*.toml']")
		want, wantErr := ReadConfig(dir + "/inner/config.toml")
		got, err := ReadConfig(dir + "/config.toml")
		require.Equal(t, wantErr == nil, err == nil)
		require.Equal(t, want, got)
		if err == nil {
			require.NotEmpty(t, got.Problem("/un:listed"))
			got.Registry.ConfigPath = "/certs.d"
			require.Empty(t, got.Problem("/certs.d"), "the advice cures the problem")
		}
	})
}
