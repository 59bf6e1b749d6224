package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/process"
)

// prepare makes the pod's files and returns the process that stands for its container.
func (w *worker) prepare(ctx context.Context) (process.Spec, error) {
	container := w.container()
	mounts, mountErr := w.mountVolumes(ctx)
	variables, envErr := w.variables(ctx)
	view := view{address: w.node.Address, mounts: mounts, root: filepath.Join(w.dir, "root")}
	if err := errors.Join(mountErr, envErr, os.MkdirAll(view.path("/tmp"), 0o755)); err != nil {
		return process.Spec{}, err
	}

	spec := process.Spec{Name: w.name, Dir: w.node.RunDir, Path: w.node.Programs[container.Image]}
	if len(container.Command) > 0 && w.node.Programs[container.Command[0]] != "" {
		spec.Path = w.node.Programs[container.Command[0]]
	}
	// The program takes the place of the command's first word.
	for _, argument := range slices.Concat(container.Command[min(1, len(container.Command)):], container.Args) {
		spec.Args = append(spec.Args, view.argument(expand(argument, variables)))
	}
	spec.Args = append(spec.Args, w.node.Args[container.Name]...)
	spec.Env = append(slices.Clone(w.node.Env), "HOME="+view.path("/tmp"), "TMPDIR="+view.path("/tmp"))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		spec.Env = append(spec.Env, name+"="+variables[name])
	}

	if account := w.pod.Spec.ServiceAccountName; account != "" && w.mountsToken() {
		identity, err := w.node.Plane.ServiceAccount(ctx, w.pod.Namespace, account)
		if err != nil {
			return process.Spec{}, err
		}
		kubeconfig := filepath.Join(w.dir, "kubeconfig")
		if err := controlplane.WriteKubeconfig(kubeconfig, identity); err != nil {
			return process.Spec{}, err
		}
		spec.Args = append(spec.Args, "--kubeconfig="+kubeconfig)
	}
	return spec, nil
}

func (w *worker) mountsToken() bool {
	return w.pod.Spec.AutomountServiceAccountToken == nil || *w.pod.Spec.AutomountServiceAccountToken
}

func (w *worker) variables(ctx context.Context) (map[string]string, error) {
	fields := map[string]string{
		"metadata.name": w.pod.Name, "metadata.namespace": w.pod.Namespace,
		"spec.nodeName": w.node.Name, "status.hostIP": w.node.Address, "status.podIP": w.node.Address,
	}
	variables := map[string]string{"KUBERNETES_SERVICE_HOST": controlplane.ServiceIP}
	for _, variable := range w.container().Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			variables[variable.Name] = expand(variable.Value, variables)
		case from.FieldRef != nil && fields[from.FieldRef.FieldPath] != "":
			variables[variable.Name] = fields[from.FieldRef.FieldPath]
		case from.SecretKeyRef != nil:
			files, err := w.secretData(ctx, from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
			if err != nil {
				return nil, err
			}
			variables[variable.Name] = string(files[from.SecretKeyRef.Key])
		default:
			return nil, fmt.Errorf("the local cluster does not support the source of the variable %s", variable.Name)
		}
	}
	return variables, nil
}

// expand follows the kubelet: $(NAME) is replaced if it is defined, and $$ stands for $.
func expand(text string, variables map[string]string) string {
	return regexp.MustCompile(`\$\$|\$\([^)]*\)`).ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, ok := variables[match[2:len(match)-1]]; ok {
			return value
		}
		return match
	})
}

// view translates what a container would see into what a plain process must be told.
type view struct {
	address string
	// mounts holds the real place of each mount path. Any other path lies below root.
	mounts map[string]string
	root   string
}

func (v view) path(inContainer string) string { return relocate(inContainer, v.mounts, v.root) }

func (v view) argument(argument string) string {
	flag, value, ok := strings.Cut(argument, "=")
	if !ok || !strings.HasPrefix(flag, "--") {
		return argument
	}
	if strings.HasPrefix(value, "/") {
		return flag + "=" + v.path(value)
	}
	if host, port, err := net.SplitHostPort(value); err == nil && slices.Contains([]string{"", "0.0.0.0", "127.0.0.1"}, host) {
		return flag + "=" + net.JoinHostPort(v.address, port)
	}
	return argument
}
