package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/arbitrate"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/route"
	"example.com/registry/lib/unmanaged"
)

// unmanagedFlags describe the node that node-config renders RegistryUpstreams for.
type unmanagedFlags struct {
	unmanaged.Node
	containerd string
}

func (f *unmanagedFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.containerd, "containerd", "v2", "With the module off: v2 for hosts.toml files, which 1.x with config_path reads too; v1 for registry.mirrors")
	flags.BoolVar(&f.Immutable, "immutable", false, "With the module off: the node is Immutable, so a RegistryUpstream takes over a ModuleSource's registry")
	flags.StringSliceVar(&f.Configured, "configured", nil, "With the module off: registry `hosts` that the node has its own settings for")
}

func (f *unmanagedFlags) check() error {
	switch strings.TrimPrefix(strings.ToLower(address.Trim(f.containerd)), "v") {
	case "1":
		f.ContainerdV1 = true
	case "2":
	default:
		return fmt.Errorf("unknown --containerd %q: use v1 or v2", f.containerd)
	}
	if f.ContainerdV1 && f.Immutable {
		return errors.New("an Immutable node has containerd v2")
	}
	for i, typed := range f.Configured {
		registry, err := address.CleanRegistry(v1alpha1.Registry{Address: v1alpha1.Address{Host: typed}})
		if err != nil {
			return fmt.Errorf("--configured: %w", err)
		}
		f.Configured[i] = registry.Host
	}
	return nil
}

// unmanagedFiles renders the accepted RegistryUpstreams, unless the module manages the nodes.
func (s *session) unmanagedFiles(ctx context.Context, node unmanagedFlags, dir string) (files []containerd.File, managed bool, err error) {
	config, err := s.restConfig()
	if err != nil {
		return nil, false, err
	}
	api, err := kube.NewClient(config)
	if err != nil {
		return nil, false, err
	}
	if managed, err = unmanaged.Managed(ctx, api); managed && (node.ContainerdV1 || node.Immutable || len(node.Configured) > 0) {
		err = errors.New("the module is on, and --containerd=v1, --immutable and --configured apply only while it is off")
	}
	if managed || err != nil {
		return nil, managed, err
	}
	cluster, err := unmanaged.Read(ctx, api)
	if err != nil {
		return nil, false, err
	}
	plan := cluster.Plan(slices.DeleteFunc(cluster.Verdicts(), s.leaveOutRejected), node.Node)
	for _, skip := range plan.Skipped {
		s.say(fmt.Sprintf("warning: RegistryUpstream %s is left out: %s", skip.Object, skip.Why))
	}
	s.say(fmt.Sprintf("The module is off. %d of %d RegistryUpstreams apply.", len(plan.Routes), len(cluster.Upstreams)))
	if node.ContainerdV1 {
		s.say(fmt.Sprintf("Add %s to the end of config.toml and restart containerd.", containerd.TablesFile(dir)))
	} else if slices.ContainsFunc(plan.Routes, hasLogin) {
		s.say(fmt.Sprintf("With containerd 1.x and a registry that has a token service, also add %s to the end of config.toml and restart containerd.",
			containerd.TablesFile(dir)))
	}
	files, err = plan.Files(dir)
	return files, false, err
}

func hasLogin(one route.Route) bool {
	return slices.ContainsFunc(append([]route.Endpoint{one.Endpoint}, one.Mirrors...), func(e route.Endpoint) bool { return e.Auth != route.Auth{} })
}

// leaveOutRejected also heeds the status, which node-manager may have written with more knowledge of the cluster.
func (s *session) leaveOutRejected(verdict arbitrate.Verdict) bool {
	object, why := verdict.Object, verdict.Conflict
	if why == "" && object.Status.ObservedGeneration == object.Generation {
		why = object.Status.Conflict
	}
	if why != "" {
		s.say(fmt.Sprintf("warning: RegistryUpstream %s is not accepted: %s", object.Name, why))
	}
	return why != ""
}
