package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/platform"
)

// ErrVersionStored refuses a CRD that lacks a version in which objects may still be stored.
var ErrVersionStored = errors.New("the new CRD drops a version that is still stored")

// Install applies CRDs, or none of them if any would lose data. It returns their names once they are established.
// Finish then migrates each.
func (m *Migrator) Install(ctx context.Context, manifests ...[]byte) (names []string, err error) {
	for _, manifest := range manifests {
		var crd apiextensions.CustomResourceDefinition
		if err := yaml.Unmarshal(manifest, &crd); err != nil {
			return nil, err
		}
		if err := CheckVersions(&crd); err != nil {
			return nil, fmt.Errorf("%s: %w", crd.Name, err)
		}
		if err := m.clearWay(ctx, &crd); err != nil {
			return nil, fmt.Errorf("%s: %w", crd.Name, err)
		}
		names = append(names, crd.Name)
	}
	for i, name := range names {
		options := metav1.PatchOptions{FieldManager: platform.OperatorWorkload, Force: new(true)}
		if _, err := m.crds.Patch(ctx, name, types.ApplyPatchType, manifests[i], options); err != nil {
			return nil, fmt.Errorf("apply %s: %w", name, err)
		}
	}
	return names, m.awaitEstablished(ctx, names...)
}

// clearWay makes sure that nothing is stored in a version that next lacks.
func (m *Migrator) clearWay(ctx context.Context, next *apiextensions.CustomResourceDefinition) error {
	current, err := m.crds.Get(ctx, next.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	dropped := slices.DeleteFunc(slices.Clone(current.Status.StoredVersions), func(stored string) bool {
		return slices.ContainsFunc(next.Spec.Versions, func(v apiextensions.CustomResourceDefinitionVersion) bool { return v.Name == stored })
	})
	if len(dropped) == 0 {
		return nil
	}
	if storage := storageVersion(current); slices.Contains(dropped, storage) {
		return fmt.Errorf("%w: %s; first run a release that serves it and stores %s", ErrVersionStored, storage, storageVersion(next))
	}
	// The release before did not get to the end of its migration.
	if _, err := m.Finish(ctx, next.Name); err != nil {
		return fmt.Errorf("%w: %v, and %w", ErrVersionStored, dropped, err)
	}
	return nil
}

// InstallIfAbsent creates a CRD that may be somebody else's, and waits until it is established.
func (m *Migrator) InstallIfAbsent(ctx context.Context, manifest []byte) error {
	var crd apiextensions.CustomResourceDefinition
	if err := yaml.Unmarshal(manifest, &crd); err != nil {
		return err
	}
	if _, err := m.crds.Create(ctx, &crd, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create %s: %w", crd.Name, err)
	}
	return m.awaitEstablished(ctx, crd.Name)
}

func (m *Migrator) awaitEstablished(ctx context.Context, names ...string) error {
	for _, name := range names {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			crd, err := m.crds.Get(ctx, name, metav1.GetOptions{})
			return err == nil && apihelpers.IsCRDConditionTrue(crd, apiextensions.Established), err
		})
		if err != nil {
			return fmt.Errorf("wait for %s: %w", name, err)
		}
	}
	return nil
}
