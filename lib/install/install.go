package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/seed"
)

const fieldOwner = client.FieldOwner("kubectl-registry")

// Installer acts on one cluster.
type Installer struct {
	Cluster   client.Client
	Discovery discovery.ServerVersionInterface
	// Say receives one line for each thing that the administrator should know while waiting.
	Say func(line string)
}

// Request is what the administrator asked for. What it leaves empty stays as it is installed.
type Request struct {
	// Registry holds the images, or receives them from Seed. With no address, Seed was imported on the nodes.
	Registry seed.Registry
	Version  string
	Seed     *seed.Release
}

// Plan is a checked request.
type Plan struct {
	Source Source
	// push, if set, has to go to the registry before the nodes can pull.
	push     *seed.Release
	registry seed.Registry
}

// Plan checks the cluster and the images and changes nothing. It says what is doubtful and fails on what is fatal.
func (i *Installer) Plan(ctx context.Context, request Request) (Plan, error) {
	known, err := i.gatherFacts(ctx)
	if err != nil {
		return Plan{}, err
	}
	if !known.clusterAdmin {
		return Plan{}, i.judge(known.check())
	}
	plan, err := i.complete(ctx, request)
	if err != nil {
		return Plan{}, err
	}
	var findings []finding
	if request.Seed != nil {
		if known.architectures, err = releaseArchitectures(*request.Seed); err != nil {
			return Plan{}, err
		}
	} else if plan.Source.Registry != platform.InClusterAddress {
		known.architectures, findings = lookUp(ctx, plan.registry, plan.Source.Version)
	}
	return plan, i.judge(append(known.check(), findings...))
}

// complete fills the gaps of a request from what is installed.
func (i *Installer) complete(ctx context.Context, request Request) (plan Plan, err error) {
	plan = Plan{registry: request.Registry, Source: Source{Version: request.Version}}
	if request.Seed != nil {
		plan.Source.Version = request.Seed.Version
		plan.registry.Address = cmp.Or(plan.registry.Address, platform.InClusterAddress)
		if plan.registry.Address != platform.InClusterAddress {
			plan.push = request.Seed
		}
	}
	if err := seed.CheckVersion(plan.Source.Version); err != nil {
		return Plan{}, err
	}
	if plan.registry.Address == "" {
		if plan.registry.Address, err = i.installedRegistry(ctx); err != nil {
			return Plan{}, err
		}
	}
	plan.Source.Registry = plan.registry.Address
	// Logins for other hosts stay, because pods that are yet to be replaced still name those hosts.
	if plan.Source.Logins, err = installedLogins(ctx, i.Cluster); err != nil {
		return Plan{}, err
	}
	if plan.registry.Username != "" {
		plan.Source.Logins[plan.registry.Host()] = Login{plan.registry.Username, plan.registry.Password}
	}
	login := plan.Source.Logins[plan.registry.Host()]
	plan.registry.Username, plan.registry.Password = login.Username, login.Password
	return plan, nil
}

func (i *Installer) installedRegistry(ctx context.Context) (string, error) {
	var operator appsv1.Deployment
	if err := i.Cluster.Get(ctx, inNamespace(platform.OperatorWorkload), &operator); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	for _, container := range operator.Spec.Template.Spec.Containers {
		if registry, _, found := strings.Cut(container.Image, "/"+seed.Controller+":"); found {
			return registry, nil
		}
	}
	return "", errors.New("a first installation needs --registry or --seed")
}

func (i *Installer) judge(findings []finding) error {
	var fatal []string
	for _, found := range findings {
		if found.fatal {
			fatal = append(fatal, found.text)
		} else {
			i.Say("Warning: " + found.text)
		}
	}
	if len(fatal) > 0 {
		return errors.New("nothing was changed:\n  " + strings.Join(fatal, "\n  "))
	}
	return nil
}

// Apply carries a plan out. It can be repeated.
func (i *Installer) Apply(ctx context.Context, plan Plan) error {
	if plan.push != nil {
		i.Say("Pushing the images to " + plan.registry.Address)
		if err := plan.push.Push(ctx, plan.registry); err != nil {
			return err
		}
	}
	objects, err := Objects(plan.Source)
	if err != nil {
		return err
	}
	for _, object := range objects {
		kind := object.GetObjectKind().GroupVersionKind().Kind
		if err := i.Cluster.Patch(ctx, object, client.Apply, fieldOwner, client.ForceOwnership); err != nil {
			return fmt.Errorf("apply %s %s: %w", kind, object.GetName(), err)
		}
	}
	return nil
}
