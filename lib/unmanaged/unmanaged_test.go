package unmanaged_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/releases"
	"example.com/registry/lib/unmanaged"
	"example.com/registry/tests/testca"
)

// clusterOf makes objects named a, b and so on, oldest first.
func clusterOf(t *testing.T, specs ...string) unmanaged.Cluster {
	cluster := unmanaged.Cluster{Primary: "primary.test", Sources: []releases.Source{{Name: "vendor", Repo: "Source.test:443/modules"}}}
	for i, spec := range specs {
		name := string(rune('a' + i))
		object := v1alpha1.RegistryUpstream{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(int64(i), 0)}}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &object.Spec))
		cluster.Upstreams = append(cluster.Upstreams, object)
	}
	return cluster
}

func TestWhatEachKindOfNodeSkips(t *testing.T) {
	const earlier = "match: earlier.test, upstream: {host: docker.io}"
	for _, test := range []struct{ spec, v1, v2 string }{
		{"match: m.test, upstream: {host: u.test, mirrors: [{host: v.test}]}", "", ""},
		{"match: m.test, upstream: {host: m.test, path: /}", "", ""},
		{"match: m.test, upstream: {host: u.test, path: /p}", "u.test has a path", ""},
		{"match: m.test, upstream: {host: u.test, mirrors: [{host: v.test/p}]}", "v.test has a path", ""},
		{"match: m.test, upstream: {host: u.test, mirrors: [{host: 'U.test:443'}]}", "u.test is named twice", ""},
		{"match: m.test, upstream: {host: primary.test}", "primary.test is already configured on the node, as the primary registry", ""},
		{"match: m.test, upstream: {host: own.test}", "own.test is already configured on the node, by the node's own settings", ""},
		{"match: m.test, upstream: {host: registry-1.docker.io}", "registry-1.docker.io is already configured on the node, for RegistryUpstream a", ""},
		{"match: source.test, upstream: {host: u.test}", "", "source.test stays as ModuleSource vendor configures it"},
		{"match: source.test, upstream: {host: source.test}",
			"source.test is already configured on the node, for ModuleSource vendor", "source.test stays as ModuleSource vendor configures it"},
	} {
		cluster := clusterOf(t, earlier, test.spec)
		verdicts := cluster.Verdicts()
		require.True(t, verdicts[1].Accepted(), test.spec)
		skips := func(node unmanaged.Node, why string) {
			plan := cluster.Plan(verdicts, node)
			if why == "" {
				assert.Len(t, plan.Routes, 2, test.spec)
			} else if assert.Len(t, plan.Routes, 1, test.spec) {
				assert.Equal(t, []unmanaged.Skip{{Object: "b", Why: why}}, plan.Skipped)
			}
		}
		skips(unmanaged.Node{ContainerdV1: true, Configured: []string{"own.test"}}, test.v1)
		skips(unmanaged.Node{Configured: []string{"own.test"}}, test.v2)
		skips(unmanaged.Node{Immutable: true}, "")
	}
}

func TestASkippedObjectConfiguresNothing(t *testing.T) {
	cluster := clusterOf(t, "match: m.test, upstream: {host: u.test, path: /p}", "match: own.test, upstream: {host: u.test}", "match: n.test, upstream: {host: u.test}")
	plan := cluster.Plan(cluster.Verdicts(), unmanaged.Node{ContainerdV1: true, Configured: []string{"own.test"}})
	require.Len(t, plan.Routes, 1)
	assert.Equal(t, "n.test", plan.Routes[0].Match)
}

func TestATakeoverKeepsTheSourcesAuthorityUnlessItBringsOne(t *testing.T) {
	theirs, ours := string(testca.New("source").CertPEM), string(testca.New("object").CertPEM)
	for own, wanted := range map[string]string{"": theirs, ours: ours} {
		cluster := clusterOf(t, fmt.Sprintf("match: source.test, upstream: {host: source.test, ca: %q, mirrors: [{host: v.test}]}", own))
		cluster.Sources[0].CA = theirs
		taken := cluster.Plan(cluster.Verdicts(), unmanaged.Node{Immutable: true}).Routes[0]
		assert.Equal(t, wanted, taken.CA)
		assert.Empty(t, taken.Mirrors[0].CA)
	}
}

func TestVerdicts(t *testing.T) {
	cluster := clusterOf(t, "match: m.test, upstream: {host: u.test}", "match: M.test, upstream: {host: u.test}",
		"match: primary.test, upstream: {host: u.test}", "match: n.test, upstream: {host: 'not a host'}")
	cluster.Upstreams[1].CreationTimestamp = metav1.NewTime(time.Unix(0, 0))
	cluster.Upstreams[1].Status.Accepted, cluster.Upstreams[3].Status.Accepted = true, true
	reasons := map[string]string{}
	for _, verdict := range cluster.Verdicts() {
		reasons[verdict.Object.Name] = verdict.Reason
		assert.NotContains(t, verdict.Conflict, "keeps serving", "nothing remembers an earlier spec")
	}
	assert.Equal(t, map[string]string{"a": "MatchConflict", "b": "Accepted", "c": "ShadowsPrimary", "d": "InvalidSpec"}, reasons)
}

func TestNotesNameWhereAndWhy(t *testing.T) {
	cluster := clusterOf(t, "match: m.test, upstream: {host: u.test}", "match: source.test, upstream: {host: v.test, path: /p}")
	notes := func(old unmanaged.OldRuntimes) map[string]string {
		notes, err := cluster.Notes(cluster.Verdicts(), func() (unmanaged.OldRuntimes, error) { return old, nil })
		require.NoError(t, err)
		return notes
	}
	const kept = "Not applied with containerd v2, except on Immutable nodes: source.test stays as ModuleSource vendor configures it."
	assert.Equal(t, map[string]string{"b": kept}, notes(unmanaged.OldRuntimes{}))

	old := unmanaged.OldRuntimes{Groups: map[string]bool{"worker": true, "gpu": true}, Nodes: map[string]bool{}}
	for i := range 12 {
		old.Nodes[string(rune('a'+i))] = true
	}
	assert.Equal(t, map[string]string{
		"b": "Not applied with containerd v1 (node groups gpu, worker; nodes a, b, c, d, e, f, g, h, i, j, 2 more): v.test has a path. " + kept,
	}, notes(old))
}

func TestFilesKeepAPasswordAsTextAndFromOtherUsers(t *testing.T) {
	const password = "'\"\\\n[plugins.x]\n# é"
	cluster := clusterOf(t,
		fmt.Sprintf("match: index.docker.io, upstream: {host: '[::1]:5000', auth: {username: u, password: %q}}", password),
		"match: docker.io, upstream: {host: hub.test}")
	for node, withPassword := range map[bool]int{false: 2, true: 1} {
		files, err := cluster.Plan(cluster.Verdicts(), unmanaged.Node{ContainerdV1: node}).Files("/etc/containerd/certs.d")
		require.NoError(t, err)
		var holders int
		for _, file := range files {
			var parsed map[string]any
			require.NoError(t, toml.Unmarshal(file.Data, &parsed), file.Path)
			if strings.Contains(fmt.Sprint(parsed), "password:"+password+" username:u") {
				holders++
				assert.EqualValues(t, 0o600, file.Mode)
				assert.NotContains(t, file.Path, "/docker.io/", "that name belongs to the other object")
			}
		}
		assert.Equal(t, withPassword, holders)
	}
}
