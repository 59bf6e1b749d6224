package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"example.com/registry/lib/kube"
)

// CheckpointAnnotation on a CRD says how far an unfinished migration has come.
const CheckpointAnnotation = "registry.deckhouse.io/storage-migration"

const (
	checkpointFormat = 1
	// settleTime lets the other API servers of a cluster see a changed CRD. They allow each other as long before
	// they call a new CRD established.
	settleTime = 5 * time.Second
)

// checkpoint holds only for the CRD as it was then: a restored or edited CRD starts over.
type checkpoint struct {
	Format     int       `json:"format"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	Continue   string    `json:"continue"`
}

// storageVersion is empty only for a CRD that the API server would refuse.
func storageVersion(crd *apiextensions.CustomResourceDefinition) string {
	version, _ := apihelpers.GetCRDStorageVersion(crd)
	return version
}

func oldVersions(crd *apiextensions.CustomResourceDefinition) []string {
	return slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(version string) bool { return version == storageVersion(crd) })
}

// Finish retires the old versions of a CRD, if it has any, going on from where an earlier call stopped.
func (m *Migrator) Finish(ctx context.Context, name string) (Result, error) {
	crd, err := m.crds.Get(ctx, name, metav1.GetOptions{})
	if err != nil || len(oldVersions(crd)) == 0 {
		return Result{}, err
	}
	mark := checkpoint{Format: checkpointFormat, UID: crd.UID, Generation: crd.Generation}
	p := &pass{reached: func(ctx context.Context, token string) error {
		mark.Continue = token
		encoded, err := json.Marshal(mark)
		if err != nil {
			return err
		}
		return m.annotate(ctx, name, new(string(encoded)))
	}}
	var saved checkpoint
	if json.Unmarshal([]byte(crd.Annotations[CheckpointAnnotation]), &saved) == nil {
		if mark.Continue = saved.Continue; mark == saved {
			p.from = saved.Continue
		}
	}
	err = m.retire(ctx, crd, p)
	return p.result, err
}

// retire rewrites all objects of a CRD, and only then trims its stored versions.
func (m *Migrator) retire(ctx context.Context, crd *apiextensions.CustomResourceDefinition, p *pass) (err error) {
	if p.Resource, err = servedResource(crd); err != nil {
		return err
	}
	if !p.dryRun {
		if err := m.awaitStorageVersion(ctx, crd, p.Resource); err != nil {
			return err
		}
	}
	if err := m.walk(ctx, p); err != nil {
		return err
	}
	if !p.dryRun {
		if err := m.trim(ctx, crd); err != nil {
			return err
		}
	}
	p.result.Retired = oldVersions(crd)
	return nil
}

// servedResource prefers the storage version, since a write through any other drops the fields that it lacks.
func servedResource(crd *apiextensions.CustomResourceDefinition) (schema.GroupVersionResource, error) {
	resource := schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
	for _, version := range crd.Spec.Versions {
		if version.Served && (version.Storage || resource.Version == "") {
			resource.Version = version.Name
		}
	}
	if resource.Version == "" {
		return resource, fmt.Errorf("%s serves no version to rewrite its objects through", crd.Name)
	}
	return resource, nil
}

// awaitStorageVersion returns once writes are stored in the CRD's storage version. Right after a change they are not.
func (m *Migrator) awaitStorageVersion(ctx context.Context, crd *apiextensions.CustomResourceDefinition, resource schema.GroupVersionResource) error {
	// As discovery.StorageVersionHash of k8s.io/apiserver, which would link much of a server.
	sum := sha256.Sum256([]byte(crd.Spec.Group + "/" + storageVersion(crd) + "/" + crd.Spec.Names.Kind))
	wanted := base64.StdEncoding.EncodeToString(sum[:8])
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		served, err := m.discovery.ServerResourcesForGroupVersion(resource.GroupVersion().String())
		return err == nil && slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Name == resource.Resource && r.StorageVersionHash == wanted
		}), nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server to store %s as %s: %w", crd.Name, storageVersion(crd), err)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(settleTime):
		return nil
	}
}

func (m *Migrator) trim(ctx context.Context, crd *apiextensions.CustomResourceDefinition) error {
	// First, so that no checkpoint outlives its migration.
	if err := m.annotate(ctx, crd.Name, nil); err != nil {
		return err
	}
	patch, err := json.Marshal([]kube.Operation{
		{Op: "test", Path: "/metadata/uid", Value: crd.UID},
		{Op: "test", Path: "/metadata/generation", Value: crd.Generation},
		kube.Set("/status/storedVersions", []string{storageVersion(crd)}),
	})
	if err != nil {
		return err
	}
	if _, err := m.crds.Patch(ctx, crd.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return fmt.Errorf("trim the stored versions of %s, which must not change during a migration: %w", crd.Name, err)
	}
	return nil
}

// annotate records a checkpoint, or with nil removes it.
func (m *Migrator) annotate(ctx context.Context, name string, value *string) error {
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {CheckpointAnnotation: value}}})
	if err != nil {
		return err
	}
	if _, err := m.crds.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("record the progress on %s: %w", name, err)
	}
	return nil
}
