package control

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
	"example.com/registry/lib/kube"
	"example.com/registry/lib/layout"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/releases"
)

// compiler writes the layout and everything that follows from it.
type compiler struct {
	access, resolved, client hook.Binding[objects.Data]
	upstreams                hook.Binding[v1alpha1.RegistryUpstream]
	holder                   hook.Binding[string]
	nodes                    *nodeWriter
}

func layoutHook() hook.Hook {
	c := compiler{
		access:    hook.Bind("access", objects.Secret(platform.StoreAccessSecret), objects.ReadData),
		resolved:  hook.Bind("resolved", objects.Secret(platform.ResolvedAuthSecret), objects.ReadData),
		client:    hook.Bind("client", objects.Secret(platform.StoreClientSecret), objects.ReadData),
		upstreams: hook.Bind("upstreams", objects.Resource(v1alpha1.KindUpstream), hook.Typed[v1alpha1.RegistryUpstream]),
		holder: hook.Bind("holder", objects.Lease(platform.LeaderLease), func(object *unstructured.Unstructured) string {
			return hook.Field(object, "spec", "holderIdentity").String()
		}),
		nodes: newNodeWriter(),
	}
	return hook.Hook{
		Name:  "layout",
		Queue: "layout",
		Sources: append(clusterSources(),
			configs().Source, objects.Records().Source,
			c.access.Source, c.resolved.Source, c.client.Source, c.upstreams.Source, c.holder.Source, c.nodes.Source,
			storages().Source, summaries().Source, objects.Masters().Source,
			platformReleases().Source, moduleReleases().Source, moduleSources().Source, runningTags().Source),
		Run: c.compile,
	}
}

// stored is the state in effect as the API server has it.
type stored struct {
	config              *unstructured.Unstructured
	record, credentials objects.Data
}

// readStored reads afresh: deciding from a snapshot older than our own last write could undo it.
func readStored(ctx context.Context, in *hook.Input) (stored, error) {
	config, configErr := in.API.Get(ctx, objects.Config())
	record, recordErr := objects.GetData(ctx, in, objects.ConfigMap(platform.LayoutConfigMap))
	credentials, credentialsErr := objects.GetData(ctx, in, objects.Secret(platform.ResolvedAuthSecret))
	return stored{config, record, credentials}, errors.Join(configErr, recordErr, credentialsErr)
}

// compile reads, decides and writes.
func (c compiler) compile(ctx context.Context, in *hook.Input) error {
	current, err := readStored(ctx, in)
	if _, rendered := c.access.One(in); err != nil || current.config == nil || !rendered {
		return err
	}
	input := c.input(in, current)
	if input.Record.Lost {
		if input.Record.Layout, err = c.nodes.anyLayout(ctx, in); err != nil {
			return err
		}
	}
	plan := layout.Compile(input)
	if input.Record.Upstream() != nil && plan.Record.Upstream() == nil {
		// Letting the upstream go cannot be taken back, so it rests on no snapshot of the releases or the workloads.
		if known, err := releasesKnown(ctx, in, input.Releases); !known {
			// The event that is on its way runs the hook again, or the restart for a kind that has just been installed.
			return err
		}
		if input.Usage, err = countAfresh(ctx, in.API, input.Record.Names()); err != nil {
			return err
		}
		plan = layout.Compile(input)
	}
	return c.write(ctx, in, current, input, plan)
}

// releasesKnown reports whether the API server's releases make the same set as the snapshots did.
func releasesKnown(ctx context.Context, in *hook.Input, seen v1alpha1.ReleaseSet) (bool, error) {
	var all []releases.Release
	for _, kind := range []kube.Ref{platformReleases().Kind(), moduleReleases().Kind()} {
		err := in.API.List(ctx, kind, func(object *unstructured.Unstructured) { all = append(all, readRelease(object)) })
		if err != nil && !apierrors.IsNotFound(err) {
			return false, err
		}
	}
	tag, _ := runningTags().One(in)
	return equality.Semantic.DeepEqual(releases.Set(all, tag), seen), nil
}

// write stores new keys, then what names them, and only then removes the old keys.
func (c compiler) write(ctx context.Context, in *hook.Input, current stored, input layout.Input, plan layout.Plan) error {
	both := objects.Data(input.Credentials.With(plan.Credentials))
	if err := objects.PutData(ctx, in, objects.Secret(platform.ResolvedAuthSecret), current.credentials, both); err != nil {
		return err
	}
	record := objects.Data{platform.LayoutKey: objects.Encode(plan.Record.Layout), objects.ClaimsKey: objects.Encode(plan.Record.Claims)}
	if err := objects.PutData(ctx, in, objects.ConfigMap(platform.LayoutConfigMap), current.record, record); err != nil {
		return err
	}
	if record[platform.LayoutKey] != current.record[platform.LayoutKey] {
		in.Log.Info("layout changed", "upstream", plan.Record.Names().Current, "cache", plan.Record.Layout.Cache,
			"replicas", plan.Record.ReplicaAddresses(), "routes", len(plan.Record.Layout.AdditionalRoutes))
	}
	// No one object that refuses a write holds the others back.
	err := errors.Join(writeStorage(ctx, in, plan.Storage), c.nodes.write(ctx, in, plan.Record.Layout))
	if err == nil {
		err = c.prune(ctx, in, both, plan)
	}
	return errors.Join(err, c.writeClient(ctx, in, input.Access, plan.Record), in.Apply(ctx, statusWrites(in, input.Config, plan)...))
}

func (c compiler) input(in *hook.Input, current stored) layout.Input {
	access, _ := c.access.One(in)
	nodes := cluster(in)
	tag, _ := runningTags().One(in)
	input := layout.Input{
		Now:         in.Now,
		Config:      hook.Typed[v1alpha1.RegistryConfig](current.config),
		Record:      objects.Record(current.record),
		Credentials: layout.Credentials(current.credentials),
		Access: layout.Access{
			CA:           access[platform.AccessTrustKey],
			ReadPassword: access[platform.AccessReadPasswordKey],
			DigestKey:    access[platform.AccessSyncPasswordKey],
		},
		Upstreams: c.upstreams.All(in),
		Pods:      nodes.GatePods(),
		Usage:     summary(in),
		Releases:  releases.Set(slices.Concat(platformReleases().All(in), moduleReleases().All(in)), tag),
		Sources:   moduleSources().All(in),
		Checks:    gate.Checks(),
	}
	input.Holder, _ = c.holder.One(in)
	input.Masters, _ = objects.Masters().One(in)
	if storage, found := storages().One(in); found {
		storage.Status.Replicas = slices.DeleteFunc(slices.Clone(storage.Status.Replicas), nodes.Departed)
		input.Storage = &storage
	}
	return input
}

// prune removes what no node is told of any more.
func (c compiler) prune(ctx context.Context, in *hook.Input, resolved objects.Data, plan layout.Plan) error {
	if _, exists := storages().One(in); exists && plan.Storage == nil {
		if err := in.Apply(ctx, kube.Delete(objects.Storage())); err != nil {
			return err
		}
	}
	return objects.PutData(ctx, in, objects.Secret(platform.ResolvedAuthSecret), resolved, objects.Data(plan.Credentials))
}

// writeClient tells other platform components how to read the store. No addresses means that there is none.
func (c compiler) writeClient(ctx context.Context, in *hook.Input, access layout.Access, record layout.Record) error {
	next := objects.Data{
		"ca.crt":    access.CA,
		"username":  platform.ReadAccount,
		"password":  access.ReadPassword,
		"addresses": strings.Join(record.ReplicaAddresses(), ","),
	}
	seen, _ := c.client.One(in)
	return objects.SyncData(ctx, in, objects.Secret(platform.StoreClientSecret), seen, next)
}

func statusWrites(in *hook.Input, config v1alpha1.RegistryConfig, plan layout.Plan) []kube.Write {
	// The probe's result is the probe hook's to write.
	old, next := config.Status, plan.ConfigStatus
	old.Probe, next.Probe = nil, nil
	subject := objects.Subject{Kind: v1alpha1.KindConfig, Meta: config.ObjectMeta, Now: in.Now}
	writes := slices.Concat(
		objects.StatusChange(objects.Config(), old, next),
		subject.Transitions(old.Conditions, next.Conditions),
		subject.Changed("UpstreamChanged", "The upstream in effect", old.EffectiveUpstream.Name(), next.EffectiveUpstream.Name()),
	)
	for _, verdict := range plan.Verdicts {
		writes = append(writes, objects.VerdictWrites(verdict, "", in.Now)...)
	}
	return writes
}
