// Package migrate brings stored objects up to date. The API server keeps an object in the version, and under the
// encryption key, of its last write, so neither can be retired until every object has been written again.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

const (
	pageSize       = 200
	parallelWrites = 8
	// namedFailures bounds how many objects an error names.
	namedFailures = 5
)

// Migrator rewrites objects. It asks only for their metadata, so no credential leaves the API server.
type Migrator struct {
	objects   metadata.Interface
	crds      crdclient.CustomResourceDefinitionInterface
	discovery *discovery.DiscoveryClient
}

// New returns a Migrator. Its writes are bounded in number at a time rather than in rate.
func New(config *rest.Config) (*Migrator, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	objects, objectsErr := metadata.NewForConfig(config)
	crds, crdsErr := crdclient.NewForConfig(config)
	served, discoveryErr := discovery.NewDiscoveryClientForConfig(config)
	if err := errors.Join(objectsErr, crdsErr, discoveryErr); err != nil {
		return nil, err
	}
	return &Migrator{objects: objects, crds: crds.CustomResourceDefinitions(), discovery: served}, nil
}

// Selection is some or all objects of one resource.
type Selection struct {
	Resource schema.GroupVersionResource
	// Namespace and the two selectors narrow it if set.
	Namespace, Labels, Fields string
}

// Result counts what a rewrite met.
type Result struct {
	// Objects is how many were listed.
	Objects int `json:"objects"`
	// Rewritten were stored anew, by this pass or by an edit during it. Others were current or have been deleted.
	Rewritten int `json:"rewritten"`
	Failed    int `json:"failed"`
	// Retired are the versions that were taken off a CRD's status.storedVersions.
	Retired []string `json:"retiredVersions,omitempty"`
}

// pass is one walk over a selection.
type pass struct {
	Selection
	dryRun bool
	// from is the continue token to start at.
	from string
	// reached, if set, is told each token before which every object is done.
	reached func(ctx context.Context, token string) error

	mu       sync.Mutex
	result   Result
	failures []error
}

func (m *Migrator) walk(ctx context.Context, p *pass) error {
	options := metav1.ListOptions{LabelSelector: p.Labels, FieldSelector: p.Fields, Limit: pageSize, Continue: p.from}
	for {
		page, err := m.objects.Resource(p.Resource).Namespace(p.Namespace).List(ctx, options)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && options.Continue != "" &&
			(apierrors.IsResourceExpired(err) || apierrors.IsBadRequest(err) && options.Continue == p.from) {
			// An expired token comes back with one for the same place in the present state, which misses nothing
			// that matters: whatever was written since is current. A damaged one means starting over.
			options.Continue = status.ErrStatus.Continue
			continue
		}
		if err != nil {
			return fmt.Errorf("list %s: %w", p.Resource.GroupResource(), err)
		}
		var group errgroup.Group
		group.SetLimit(parallelWrites)
		for _, object := range page.Items {
			group.Go(func() error {
				m.touch(ctx, p, object.ObjectMeta)
				return ctx.Err()
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return p.failure()
		}
		if p.reached != nil && p.result.Failed == 0 {
			if err := p.reached(ctx, page.Continue); err != nil {
				return err
			}
		}
	}
}

// touch sends an empty patch. The API server applies it to the latest state and stores the result unless the bytes
// and the key would be the same, so it can neither undo an edit nor bring back what was deleted.
func (m *Migrator) touch(ctx context.Context, p *pass, object metav1.ObjectMeta) {
	var options metav1.PatchOptions
	if p.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	stored, err := m.objects.Resource(p.Resource).Namespace(object.Namespace).Patch(ctx, object.Name, types.MergePatchType, []byte("{}"), options)

	p.mu.Lock()
	defer p.mu.Unlock()
	p.result.Objects++
	switch {
	case isGone(err, object.Name):
	case err != nil:
		if p.result.Failed++; p.result.Failed <= namedFailures {
			p.failures = append(p.failures, fmt.Errorf("%s: %w", path.Join(object.Namespace, object.Name), err))
		}
	case !p.dryRun && stored.ResourceVersion != object.ResourceVersion:
		p.result.Rewritten++
	}
}

// isGone tells a deleted object from a version that is no longer served, which also answers 404.
func isGone(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

func (p *pass) failure() error {
	if p.result.Failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d %s cannot be rewritten: %w", p.result.Failed, p.result.Objects, p.Resource.GroupResource(), errors.Join(p.failures...))
}

// Rewrite stores every object of a selection in the present version and under the present key. If those are all
// objects of a CRD, it also retires the CRD's old versions. A dry run asks whether each write would be allowed.
func (m *Migrator) Rewrite(ctx context.Context, selection Selection, dryRun bool) (Result, error) {
	p := &pass{Selection: selection, dryRun: dryRun}
	if selection.Resource.Group != "" {
		switch crd, err := m.crds.Get(ctx, selection.Resource.GroupResource().String(), metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return Result{}, err
		case selection == (Selection{Resource: selection.Resource}) && len(oldVersions(crd)) > 0:
			// It never resumes: the key may have changed since a checkpoint was made.
			err = m.retire(ctx, crd, p)
			return p.result, err
		default:
			// The version asked for is mostly the one that discovery prefers, which need not be the stored one.
			if p.Resource, err = servedResource(crd); err != nil {
				return Result{}, err
			}
		}
	}
	err := m.walk(ctx, p)
	return p.result, err
}
