//go:build integration

package admin

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/lib/migrate"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
)

// testDroppedVersion starts the operator, which is down, on RegistryUpstreams that another release has stored as v1beta1.
func testDroppedVersion(t *testing.T, c *local.Cluster) {
	const name = "registryupstreams.deckhouse.io"
	ctx, crds := t.Context(), crdclient.NewForConfigOrDie(c.Admin).CustomResourceDefinitions()
	patch := func(operations string) {
		_, err := crds.Patch(ctx, name, types.JSONPatchType, []byte(operations), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	storedAs := func(version string) error {
		values, err := c.RawValues(ctx, "/registry/deckhouse.io/registryupstreams/")
		require.NoError(t, err)
		require.NotEmpty(t, values)
		for name, value := range values {
			if stored := gjson.GetBytes(value, "apiVersion").String(); stored != "deckhouse.io/"+version {
				return fmt.Errorf("%s is stored as %s", name, stored)
			}
		}
		return nil
	}
	patch(`[{"op":"copy","from":"/spec/versions/0","path":"/spec/versions/1"},
		{"op":"add","path":"/spec/versions/1/name","value":"v1beta1"}, {"op":"add","path":"/spec/versions/0/storage","value":false}]`)
	migrator, err := migrate.New(c.Admin)
	require.NoError(t, err)
	_, err = migrator.Finish(ctx, name)
	require.NoError(t, err)
	require.NoError(t, storedAs("v1beta1"))

	operator := c.Process(local.Operator)
	require.NoError(t, operator.Up())
	require.NoError(t, process.Poll(ctx, func(context.Context) error {
		if log := operator.LogTail(); !strings.Contains(log, name+": the new CRD drops a version that is still stored: v1beta1") {
			return fmt.Errorf("no refusal in the log:\n%s", log)
		}
		return nil
	}))
	require.NoError(t, storedAs("v1beta1"))

	patch(`[{"op":"add","path":"/spec/versions/1/storage","value":false}, {"op":"add","path":"/spec/versions/0/storage","value":true}]`)
	require.NoError(t, process.Poll(ctx, func(ctx context.Context) error {
		crd, err := crds.Get(ctx, name, metav1.GetOptions{})
		if err == nil && len(crd.Spec.Versions) > 1 {
			return fmt.Errorf("the CRD still has v1beta1, and stores %v", crd.Status.StoredVersions)
		}
		return err
	}))
	assert.NoError(t, storedAs("v1alpha1"))
}
