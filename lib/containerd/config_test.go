package containerd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadConfigAndItsProblem(t *testing.T) {
	const v2, v3 = "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\n", "version = 3\n[plugins.'io.containerd.cri.v1.images']\n"
	for name, c := range map[string]struct{ config, imported, sandbox, problem string }{
		"set":            {config: v2 + "sandbox_image = 'p:1'\nregistry.config_path = '/x:/etc/containerd/certs.d/'", sandbox: "p:1"},
		"unset":          {config: v2, problem: `set config_path = "/etc/containerd/certs.d" under [plugins."io.containerd.grpc.v1.cri".registry] and restart`},
		"elsewhere":      {config: v2 + "registry.config_path = '/x'", problem: "node.containerdRegistryDir to /x"},
		"old mirrors":    {config: v2 + "registry.mirrors.'docker.io'.endpoint = ['https://m.test']", problem: "move registry.mirrors"},
		"default of 2.x": {config: v3 + "pinned_images.sandbox = 'p:2'", sandbox: "p:2", problem: "its default names two"},
		"2.x set":        {config: v3 + "registry.config_path = '/etc/containerd/certs.d'"},
		"2.x list":       {config: v3 + "max_concurrent_downloads = 3\ndisable_snapshot_annotations = true\nregistry.config_path = '/etc/containerd/certs.d:/x'", problem: "none of several"},
		"2.x local pull": {config: v3 + "use_local_image_pull = true"},
		"2.x downloads":  {config: v3 + "max_concurrent_downloads = 8"},
		"2.x logins":     {config: v3 + "registry.configs.'a.test'.auth.username = 'me'"},
		"2.x mirrors":    {config: v3 + "registry.mirrors.'*'.endpoint = []", problem: "io.containerd.cri.v1.images"},
		"imported": {
			config:   "imports = ['conf.d/*.toml', 'config.toml']\n" + v2 + "registry.config_path = '/x'",
			imported: v2 + "registry.config_path = '/etc/containerd/certs.d'",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			put(t, dir+"/config.toml", c.config)
			put(t, dir+"/conf.d/a.toml", c.imported)
			settings, err := ReadConfig(dir + "/config.toml")
			require.NoError(t, err)
			assert.Equal(t, c.sandbox, settings.SandboxImage)
			problem := settings.Problem("/etc/containerd/certs.d")
			assert.Equal(t, c.problem == "", problem == "", problem)
			assert.Contains(t, problem, c.problem)
		})
	}
}

func TestContainerd2WithAnOlderConfig(t *testing.T) {
	problemOf := func(options string) string {
		path := t.TempDir() + "/config.toml"
		put(t, path, "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nregistry.config_path = ''\n"+options)
		settings, err := ReadConfig(path)
		require.NoError(t, err)
		settings.Major = 2
		return settings.Problem("/etc/containerd/certs.d")
	}
	assert.Contains(t, problemOf(""), `[plugins."io.containerd.grpc.v1.cri".registry]`, "that table replaces the newer one")
	assert.Empty(t, problemOf("containerd.discard_unpacked_layers = true"))
}
