package containerd

import "github.com/pelletier/go-toml/v2"

// defaultDownloads is the only max_concurrent_downloads that the transfer service is used with.
const defaultDownloads = 3

// pullOptions are those that make containerd 2.1 and later pull without the transfer service.
type pullOptions struct {
	UseLocal      bool  `toml:"use_local_image_pull"`
	SyncFS        bool  `toml:"image_pull_with_sync_fs"`
	DiscardLayers bool  `toml:"discard_unpacked_layers"`
	NoAnnotations *bool `toml:"disable_snapshot_annotations"`
	Downloads     *int  `toml:"max_concurrent_downloads"`
	Registry      struct {
		Configs map[string]struct{} `toml:"configs"`
		Auths   map[string]struct{} `toml:"auths"`
	} `toml:"registry"`
	// Containerd is where version 2 of config.toml has the options about layers.
	Containerd *pullOptions `toml:"containerd"`
}

func (o *pullOptions) local() bool {
	return o != nil && (o.UseLocal || o.SyncFS || o.DiscardLayers ||
		o.NoAnnotations != nil && !*o.NoAnnotations ||
		o.Downloads != nil && *o.Downloads != defaultDownloads ||
		len(o.Registry.Configs)+len(o.Registry.Auths) > 0 || o.Containerd.local())
}

// pullsLocally reports whether one file of containerd's configuration rules the transfer service out.
func pullsLocally(text []byte) (bool, error) {
	var file struct {
		Plugins struct {
			V2 pullOptions `toml:"io.containerd.grpc.v1.cri"`
			V3 pullOptions `toml:"io.containerd.cri.v1.images"`
		} `toml:"plugins"`
	}
	err := toml.Unmarshal(text, &file)
	return file.Plugins.V2.local() || file.Plugins.V3.local(), err
}
