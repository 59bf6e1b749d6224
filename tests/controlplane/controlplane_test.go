//go:build integration

package controlplane_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
)

func TestIdentitiesAreConfinedAndStateSurvivesARestart(t *testing.T) {
	ctx := t.Context()
	plane := controlplane.New(t)
	require.NoError(t, plane.Apply(ctx, fixture.DeckhouseCRDs()+fixture.DeckhouseRelease("v1.78.0", "Deployed")+
		fixture.ModuleRelease("console", "1.2.3", "Deployed")+fixture.ModuleSource("deckhouse", "registry.test/ee/modules")+`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: plain, namespace: default}}
---
{apiVersion: v1, kind: Node, metadata: {name: one}}
`))

	account, err := plane.ServiceAccount(ctx, "default", "plain")
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(account).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	require.True(t, apierrors.IsForbidden(err), "%v", err)
	node := kubernetes.NewForConfigOrDie(plane.Node("one")).CoreV1()
	_, err = node.Secrets("default").List(ctx, metav1.ListOptions{})
	require.True(t, apierrors.IsForbidden(err), "%v", err)
	_, err = node.Nodes().Get(ctx, "one", metav1.GetOptions{})
	require.NoError(t, err)

	require.NoError(t, plane.StopAPIServer())
	_, err = plane.Clientset.Discovery().ServerVersion()
	require.Error(t, err)
	require.NoError(t, plane.StartAPIServer(ctx))
	release, err := plane.Clientset.CoreV1().RESTClient().Get().AbsPath("/apis/deckhouse.io/v1alpha1/deckhousereleases/v1.78.0").DoRaw(ctx)
	require.NoError(t, err)
	require.Equal(t, "Deployed", gjson.GetBytes(release, "status.phase").String())
}
