package usage_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/usage"
)

func names() usage.Names {
	return usage.Names{
		Current: []v1alpha1.Alias{{Host: "up.example", Path: "/ee"}, {Host: "docker.io", Path: "/team"}},
		Former:  []v1alpha1.Alias{{Host: "up.example", Path: "/ee/old"}},
	}
}

func TestWhichImagesArePrimary(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string][]string{
		"up.example/ee/app:1":                {"app:1"},
		"UP.example:443/ee/app":              {"app:latest"},
		"up.example/ee:v1" + digest:          {digest},
		"up.example/ee/old/app:1":            {"app:1"},
		"team/app:1":                         {"app:1"},
		platform.InClusterAddress + "/a/b:1": {"a/b:1"},
		"up.example/ee-x/app:1":              nil,
		"up.example:5000/ee/app:1":           nil,
		"not an image":                       nil,
	} {
		require.Equal(t, want, usage.Count([]usage.Workload{{Images: []usage.Image{{Name: image}}}}, names()).Images, image)
	}
}

func TestWhatHoldsTheUpstream(t *testing.T) {
	const name = "up.example/ee/app:1"
	template := []usage.Image{{Name: name}, {Name: name}}
	summary := usage.Count([]usage.Workload{
		{Kind: "Deployment", Namespace: "d8-x", Name: "template", Images: template},
		{Kind: "Pod", Namespace: "kube-system", Name: "waiting", Images: template},
		{Kind: "Pod", Namespace: "d8-x", Name: "always", Images: []usage.Image{{Name: name, Pulled: true, Always: true}}},
		{Kind: "Pod", Namespace: "d8-x", Name: "running", Images: []usage.Image{{Name: name, Pulled: true}}},
		{Kind: "Pod", Namespace: "d8-x", Name: "finished", Finished: true, Images: template},
		{Kind: "Pod", Namespace: "d8-system", Name: "ours", Own: true, Images: []usage.Image{{Name: "up.example/ee/syncer:1"}}},
		{Kind: "Pod", Namespace: "team", Name: "elsewhere", Images: template},
		{Kind: "Pod", Namespace: "team", Name: "moved", Images: []usage.Image{{Name: platform.InClusterAddress + "/app:1"}}},
	}, names())
	require.Equal(t, usage.References{Count: 3, Examples: []string{"Deployment d8-x/template", "Pod d8-x/always", "Pod kube-system/waiting"}}, summary.Upstream)
	require.Equal(t, "Pod team/moved", summary.InCluster.String())
	require.Equal(t, []string{"app:1", "syncer:1"}, summary.Images)
	require.Equal(t, []string{"app:1"}, summary.Running)
	require.Equal(t, names().Current[:1], summary.UsedNames)
}

func TestTooManyImages(t *testing.T) {
	var workloads []usage.Workload
	for i := range usage.MaxImages + 1 {
		workloads = append(workloads, usage.Workload{Namespace: "d8-x", Images: []usage.Image{{Name: fmt.Sprint("up.example/ee/app:", i)}}})
	}
	require.Len(t, usage.Count(workloads[1:], names()).Images, usage.MaxImages)
	summary := usage.Count(workloads, names())
	require.True(t, summary.TooMany)
	require.Empty(t, summary.Images)
	require.Contains(t, summary.Upstream.String(), "and more")
}

func TestTheSummaryFitsAConfigMap(t *testing.T) {
	var workloads []usage.Workload
	for i := range usage.MaxImages {
		workloads = append(workloads, usage.Workload{Images: []usage.Image{{Name: fmt.Sprintf("up.example/ee/%0184d@sha256:%064d", i, i)}}})
	}
	const fitting = usage.MaxImageBytes / 256
	summary := usage.Count(workloads[:fitting], names())
	require.Len(t, summary.Images, fitting)
	encoded, err := json.Marshal(summary)
	require.NoError(t, err)
	require.Less(t, len(encoded), 1<<20)
	require.True(t, usage.Count(workloads[:fitting+1], names()).TooMany)
}

func TestOneMorePodOfManyLeavesTheSummaryAlone(t *testing.T) {
	var pods []usage.Workload
	for i := range 20 {
		pods = append(pods, usage.Workload{Kind: "Pod", Name: fmt.Sprintf("%02d", i), Images: []usage.Image{{Name: platform.InClusterAddress + "/app:1"}}})
	}
	summary := usage.Count(pods, names())
	require.Equal(t, summary, usage.Count(pods[:19], names()))
	require.Contains(t, summary.InCluster.String(), "Pod /07 and more")
}
