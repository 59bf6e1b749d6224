package containerd

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// The plugin that pulls images, in versions 2 and 3 of config.toml.
const (
	pluginV2 = "io.containerd.grpc.v1.cri"
	pluginV3 = "io.containerd.cri.v1.images"
)

// defaultsV3 is the config_path of containerd 2 when none is set.
const defaultsV3 = "/etc/containerd/certs.d:/etc/docker/certs.d"

// maxConfigFiles bounds a chain of imports.
const maxConfigFiles = 64

// Settings are the parts of containerd's configuration that concern pulls. The JSON form is that
// of the configuration in the CRI's verbose status.
type Settings struct {
	Registry     *RegistrySettings `json:"registry" toml:"registry"`
	SandboxImage string            `json:"sandboxImage" toml:"sandbox_image"`
	PinnedImages struct {
		Sandbox string `toml:"sandbox"`
	} `json:"-" toml:"pinned_images"`
	// Major is containerd's major version, or that which its config.toml was written for.
	Major int `json:"major" toml:"-"`
	// FileVersion is the version that config.toml states, if it was read.
	FileVersion int `json:"fileVersion,omitempty" toml:"-"`
	// LocalPull is set if containerd 2 pulls without its transfer service, as 2.0 always does.
	LocalPull bool `json:"localPull,omitempty" toml:"-"`
}

// RegistrySettings is the registry table. Of a mirror, only its presence matters.
type RegistrySettings struct {
	ConfigPath string              `json:"configPath" toml:"config_path"`
	Mirrors    map[string]struct{} `json:"mirrors" toml:"mirrors"`
}

// ReadConfig reads config.toml and the files that it imports.
func ReadConfig(path string) (Settings, error) {
	settings := Settings{Major: 1, Registry: &RegistrySettings{}}
	files := []string{path}
	for i := 0; i < len(files) && i < maxConfigFiles; i++ {
		text, err := os.ReadFile(files[i])
		if err != nil {
			return Settings{}, err
		}
		var file struct {
			Version int      `toml:"version"`
			Imports []string `toml:"imports"`
			Plugins struct {
				V1 Settings `toml:"cri"`
				V2 Settings `toml:"io.containerd.grpc.v1.cri"`
				V3 Settings `toml:"io.containerd.cri.v1.images"`
			} `toml:"plugins"`
		}
		if err := toml.Unmarshal(text, &file); err != nil {
			return Settings{}, fmt.Errorf("read %s: %w", files[i], err)
		}
		if file.Version >= 3 {
			settings.Major = 2
		}
		local, err := pullsLocally(text)
		if err != nil {
			return Settings{}, fmt.Errorf("read %s: %w", files[i], err)
		}
		settings.LocalPull = settings.LocalPull || local
		settings.FileVersion = cmp.Or(settings.FileVersion, file.Version)
		settings.merge(file.Plugins.V1)
		settings.merge(file.Plugins.V2)
		settings.merge(file.Plugins.V3)
		for _, pattern := range file.Imports {
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(files[i]), pattern)
			}
			matches, err := filepath.Glob(pattern)
			if err != nil {
				return Settings{}, fmt.Errorf("read the imports of %s: %w", files[i], err)
			}
			files = append(files, slices.DeleteFunc(matches, func(match string) bool { return slices.Contains(files, match) })...)
		}
	}
	return settings, nil
}

func (s *Settings) merge(later Settings) {
	s.SandboxImage = cmp.Or(later.PinnedImages.Sandbox, later.SandboxImage, s.SandboxImage)
	if later.Registry != nil {
		s.Registry.ConfigPath = cmp.Or(later.Registry.ConfigPath, s.Registry.ConfigPath)
		if len(later.Registry.Mirrors) > 0 {
			s.Registry.Mirrors = later.Registry.Mirrors
		}
	}
}

// Problem says why containerd does not read hosts.toml files from dir, and the cure. It is empty if it does.
func (s Settings) Problem(dir string) string {
	registry := cmp.Or(s.Registry, &RegistrySettings{})
	plugin, configPath := pluginV2, registry.ConfigPath
	if s.Major >= 2 && s.FileVersion != 2 {
		plugin = pluginV3
	}
	if s.Major >= 2 && configPath == "" && len(registry.Mirrors) == 0 {
		configPath = defaultsV3
	}
	read := filepath.SplitList(configPath)
	// The transfer service takes a list, containerd's own default included, for the name of one directory.
	listIgnored := s.Major >= 2 && !s.LocalPull && len(read) > 1
	if listIgnored {
		read = nil
	}
	if slices.ContainsFunc(read, func(path string) bool { return filepath.Clean(path) == filepath.Clean(dir) }) {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "containerd does not read hosts.toml files from %s. In its config.toml, set config_path = %q under [plugins.%q.registry]", dir, dir, plugin)
	if len(registry.Mirrors) > 0 {
		text.WriteString(", move registry.mirrors and registry.configs.*.tls into hosts.toml files")
	}
	text.WriteString(" and restart containerd")
	if listIgnored {
		text.WriteString("; since 2.1 it reads none of several directories, and its default names two")
	}
	if len(read) > 0 {
		fmt.Fprintf(&text, "; or set the module's node.containerdRegistryDir to %s", read[0])
	}
	return text.String() + "."
}
