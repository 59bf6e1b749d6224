package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/containerd"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/settings"
)

// NodeFiles returns the files with which a node that has no agent pulls from the replicas.
func NodeFiles(ctx context.Context, cluster client.Reader, dir string) (files []containerd.File, err error) {
	table, err := routingTable(ctx, cluster)
	if err != nil {
		return nil, err
	}
	hosts, err := containerd.Render(table, containerd.Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		return nil, errors.New("the cache is off or has no replica yet, so a new node has only the upstream to pull from and needs no files")
	}
	for _, host := range hosts {
		files = append(files, host.Files...)
	}
	return files, nil
}

// RegistryDir checks containerd's registry directory. An empty one stands for that of the module's settings.
func RegistryDir(ctx context.Context, cluster client.Reader, typed string) (string, error) {
	if typed != "" {
		if !path.IsAbs(typed) {
			return "", fmt.Errorf("containerd's registry directory %q is not an absolute path", typed)
		}
		return path.Clean(typed), nil
	}
	config := singleton(kindModuleConfig)
	if err := ignoreAbsent(cluster.Get(ctx, client.ObjectKeyFromObject(config), config)); err != nil {
		return "", err
	}
	dir, _, err := unstructured.NestedString(config.Object, "spec", "settings", "node", "containerdRegistryDir")
	return settings.Node{ContainerdRegistryDir: strings.TrimSpace(dir)}.WithDefaults(false).ContainerdRegistryDir, err
}

// routingTable compiles the layout in effect as an agent does.
func routingTable(ctx context.Context, cluster client.Reader) (*route.Table, error) {
	var recorded corev1.ConfigMap
	if err := cluster.Get(ctx, inNamespace(platform.LayoutConfigMap), &recorded); apierrors.IsNotFound(err) {
		return nil, errors.New("the module has no layout: it is not turned on, or its controller has not started")
	} else if err != nil {
		return nil, err
	}
	var credentials corev1.Secret
	if err := cluster.Get(ctx, inNamespace(platform.ResolvedAuthSecret), &credentials); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	layout, err := route.Resolve([]byte(recorded.Data[platform.LayoutKey]), credentials.Data)
	if err != nil {
		return nil, err
	}
	return route.Compile(layout, "")
}

// NodeScript returns a POSIX shell script that writes the files. It writes none of them if a hosts.toml that the
// module did not write is in the way.
func NodeScript(files []containerd.File) string {
	var script strings.Builder
	script.WriteString("#!/bin/sh\n# Tells containerd where to pull from. Run it on the node, as root.\nset -eu\n")
	for _, file := range files {
		if path.Base(file.Path) == containerd.HostsFile {
			banner, _, _ := bytes.Cut(file.Data, []byte("\n"))
			fmt.Fprintf(&script, "if [ -e %[1]s ] && [ \"$(head -n 1 %[1]s)\" != %[2]s ]; then\n\tprintf '%%s is not from the registry module; move it away first\\n' %[1]s >&2\n\texit 1\nfi\n",
				quote(file.Path), quote(string(banner)))
		}
	}
	for _, file := range files {
		fmt.Fprintf(&script, "\nmkdir -p %[1]s\n(umask 077 && printf %%s %[2]s >%[3]s.new)\nchmod %[4]o %[3]s.new\nmv %[3]s.new %[3]s\n",
			quote(path.Dir(file.Path)), quote(string(file.Data)), quote(file.Path), file.Mode.Perm())
	}
	return script.String()
}

// PruneScript returns shell commands that remove the module's files for every registry but those of keep.
func PruneScript(dir string, keep []containerd.File) string {
	kept := []string{"''"}
	for _, file := range keep {
		kept = append(kept, quote(file.Path))
	}
	return fmt.Sprintf(`
for file in %s/*/%s; do
	case $file in %s) continue ;; esac
	[ -f "$file" ] || continue
	case $(head -n 1 "$file") in %s*)
		rm -f "$file" "${file%%/*}/%s"
		rmdir "${file%%/*}" 2>/dev/null || true
	esac
done
`, quote(dir), containerd.HostsFile, strings.Join(kept, " | "), quote(containerd.Marker), containerd.CAFile)
}

func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
