package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/await"
	"example.com/registry/lib/operation"
	"example.com/registry/lib/overview"
)

// Plans returns what a collection would do on each replica that answers, by node.
func (s *Store) Plans(ctx context.Context) (map[string]operation.Plan, error) {
	return survey[operation.Plan](ctx, s, operation.PlanPath)
}

func (c *Cluster) activeOperation(ctx context.Context) (*overview.Operation, error) {
	var all v1alpha1.RegistryOperationList
	err := c.API.List(ctx, &all)
	return overview.Active(all.Items), ignoreAbsent(err)
}

// StartCollection creates an operation and returns its name. If one is active, a second would only be refused,
// so it returns that one.
func (c *Cluster) StartCollection(ctx context.Context, cause string) (string, error) {
	if storage, err := singleton(ctx, c, &v1alpha1.RegistryStorage{}); storage == nil {
		return "", cmp.Or(err, errNoCache)
	}
	if active, err := c.activeOperation(ctx); err != nil {
		return "", err
	} else if active != nil {
		c.Say(active.Name + " is already under way, so no other is started")
		return active.Name, nil
	}
	created := v1alpha1.RegistryOperation{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "gc-manual-"},
		Spec:       v1alpha1.RegistryOperationSpec{Type: v1alpha1.OperationGarbageCollection, Cause: cause},
	}
	if err := c.API.Create(ctx, &created); err != nil {
		return "", err
	}
	c.Say("Started " + created.Name)
	return created.Name, nil
}

// CancelCollection labels the active operation and returns its name.
func (c *Cluster) CancelCollection(ctx context.Context) (string, error) {
	active, err := c.activeOperation(ctx)
	if active == nil {
		return "", cmp.Or(err, errors.New("no collection is under way"))
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, v1alpha1.CancelLabel))
	return active.Name, c.API.Patch(ctx, &v1alpha1.RegistryOperation{ObjectMeta: metav1.ObjectMeta{Name: active.Name}}, patch)
}

// Follow returns an operation once it has ended.
func (c *Cluster) Follow(ctx context.Context, name string) (*overview.Operation, error) {
	var op v1alpha1.RegistryOperation
	deleted := false
	err := await.Until(ctx, c.Say, func(ctx context.Context) (string, error) {
		op = v1alpha1.RegistryOperation{}
		err := c.API.Get(ctx, client.ObjectKey{Name: name}, &op)
		if deleted = absent(err); err != nil || operation.Finished(op.Status) {
			return "", ignoreAbsent(err)
		}
		return overview.OperationOf(op).String(), nil
	})
	if deleted {
		return nil, fmt.Errorf("%s was deleted before it ended", name)
	}
	return overview.OperationOf(op), err
}
