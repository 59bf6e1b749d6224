package operator

import (
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"example.com/registry"
	"example.com/registry/lib/platform"
)

//go:embed moduleconfig-crd.yaml
var moduleConfigCRD []byte

// installCRDs brings the module's CRDs up to date, whether or not the module is on, and adds the ModuleConfig
// CRD to a cluster that has none.
func installCRDs(ctx context.Context, config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.QPS = -1
	client, err := crdclient.NewForConfig(config)
	if err != nil {
		return err
	}
	crds := client.CustomResourceDefinitions()
	files, err := fs.Glob(registry.CRDs, "crds/*.yaml")
	if err != nil {
		return err
	}
	var names []string
	for _, file := range files {
		manifest, err := registry.CRDs.ReadFile(file)
		if err != nil {
			return err
		}
		var crd apiextensions.CustomResourceDefinition
		if err := yaml.Unmarshal(manifest, &crd); err != nil {
			return err
		}
		options := metav1.PatchOptions{FieldManager: platform.OperatorWorkload, Force: new(true)}
		if _, err := crds.Patch(ctx, crd.Name, types.ApplyPatchType, manifest, options); err != nil {
			return fmt.Errorf("apply %s: %w", crd.Name, err)
		}
		names = append(names, crd.Name)
	}

	// Last, so that whoever waits for it finds the others there.
	var minimal apiextensions.CustomResourceDefinition
	if err := yaml.Unmarshal(moduleConfigCRD, &minimal); err != nil {
		return err
	}
	if _, err := crds.Create(ctx, &minimal, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create %s: %w", minimal.Name, err)
	}
	for _, name := range append(names, minimal.Name) {
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			crd, err := crds.Get(ctx, name, metav1.GetOptions{})
			return err == nil && apihelpers.IsCRDConditionTrue(crd, apiextensions.Established), err
		})
		if err != nil {
			return fmt.Errorf("wait for %s: %w", name, err)
		}
	}
	return nil
}
