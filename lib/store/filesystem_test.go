package store

import (
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
)

func TestDedicated(t *testing.T) {
	mount := func(at, root string, disk int) *mountinfo.Info {
		return &mountinfo.Info{Mountpoint: at, Root: root, Major: 8, Minor: disk}
	}
	for name, c := range map[string]struct {
		mounts  []*mountinfo.Info
		kubelet string
		want    bool
	}{
		"no mount of its own":              {nil, "/var/lib/kubelet", false},
		"a disk at the store path":         {[]*mountinfo.Info{mount("/opt/registry", "/", 2)}, "/var/lib/kubelet", true},
		"a disk at the store's directory":  {[]*mountinfo.Info{mount("/opt/registry/local_data", "/", 2)}, "/var/lib/kubelet", true},
		"a disk further up":                {[]*mountinfo.Info{mount("/opt", "/", 2)}, "/var/lib/kubelet", false},
		"a disk at a similar name":         {[]*mountinfo.Info{mount("/opt/reg", "/", 2)}, "/var/lib/kubelet", false},
		"a directory of the node, mounted": {[]*mountinfo.Info{mount("/opt/registry", "/opt/registry", 2)}, "/var/lib/kubelet", false},
		"the kubelet lives on it":          {[]*mountinfo.Info{mount("/opt/registry", "/", 2)}, "/opt/registry/kubelet", false},
		"the kubelet is mounted from it":   {[]*mountinfo.Info{mount("/opt/registry", "/", 2), mount("/var/lib/kubelet", "/k", 2)}, "/var/lib/kubelet/", false},
	} {
		mounts := append([]*mountinfo.Info{mount("/", "/", 1)}, c.mounts...)
		assert.Equal(t, c.want, dedicated(mounts, "/opt/registry", "/opt/registry/local_data", []string{c.kubelet}), name)
	}
}
