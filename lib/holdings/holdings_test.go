package holdings_test

import (
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/holdings"
)

func image(name string, tags ...string) holdings.Image {
	return holdings.Image{Repository: "app", Digest: digest.FromString(name), Tags: tags, PushedTags: tags, Pushed: true, Whole: true}
}

func at(name string) string { return "app@" + digest.FromString(name).String() }

func TestPlanRemoval(t *testing.T) {
	hex := digest.FromString("mirrored").Encoded()
	one, two := image("one", "one"), image("two", "two")
	one.Children, two.Children = []digest.Digest{digest.FromString("own"), digest.FromString("shared")}, []digest.Digest{digest.FromString("shared")}
	report := holdings.Report{
		Images: []holdings.Image{image("twice", "a", "b"), image("listed", "keep", "spare"), image("pinned", "pinned"), image("mirrored", hex), one, two, image("own"), image("shared")},
		Needs:  []holdings.Need{{Image: "app:keep", Why: holdings.Listed}, {Image: at("pinned"), Why: holdings.InUse}},
	}
	type names = []string
	for _, test := range []struct {
		remove, inUse, untagged, deleted names
		refusal                          string
	}{
		{remove: names{"app:a"}, untagged: names{"app:a"}},
		{remove: names{"app:a", "app:b", "app:a"}, untagged: names{"app:a", "app:b"}, deleted: names{at("twice")}},
		{remove: names{at("twice")}, untagged: names{"app:a", "app:b"}, deleted: names{at("twice")}},
		{remove: names{"app:spare"}, untagged: names{"app:spare"}},
		{remove: names{"app:pinned"}, untagged: names{"app:pinned"}},
		{remove: names{"app:" + hex}, untagged: names{"app:" + hex}, deleted: names{at("mirrored")}},
		{remove: names{"app:one"}, untagged: names{"app:one"}, deleted: names{at("one"), at("own")}},
		{remove: names{"app:one"}, inUse: names{at("own")}, untagged: names{"app:one"}, deleted: names{at("one")}},
		{remove: names{at("shared"), "app:one", "app:two"}, untagged: names{"app:one", "app:two"}, deleted: names{at("one"), at("own"), at("two"), at("shared")}},
		{remove: names{"app:a", "app:keep"}, refusal: "app:keep is listed"},
		{remove: names{at("listed")}, refusal: "app:keep is listed"},
		{remove: names{at("pinned")}, refusal: "is in use"},
		{remove: names{"app:" + hex}, inUse: names{at("mirrored")}, refusal: "is in use"},
		{remove: names{"app:a"}, inUse: names{"app:a"}, refusal: "app:a is in use"},
		{remove: names{at("shared"), "app:one"}, refusal: "part of the index " + at("two")},
		{remove: names{"other:a"}, refusal: "does not hold other:a"},
		{remove: names{"../app:a"}, refusal: "invalid repository"},
	} {
		removal, err := holdings.PlanRemoval(report, holdings.RemovalRequest{Images: test.remove, InUse: test.inUse})
		if test.refusal != "" {
			assert.ErrorContains(t, err, test.refusal)
			assert.Zero(t, removal)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, holdings.Removal{Untagged: test.untagged, Deleted: append(names{}, test.deleted...)}, removal, test.remove)
		assert.False(t, removal.DoneOn(report))
	}
	report.NeedsError = "no release is deployed"
	_, err := holdings.PlanRemoval(report, holdings.RemovalRequest{Images: names{"app:a"}})
	assert.ErrorContains(t, err, "no release is deployed")
}

func TestViewsAcrossReplicas(t *testing.T) {
	index, cached, partial := image("index", "v1"), image("index", "v1"), image("index", "v1")
	index.Children = []digest.Digest{digest.FromString("part")}
	cached.Pushed, cached.PushedTags, partial.Whole = false, nil, false
	reports := map[string]holdings.Report{
		"a": {Images: []holdings.Image{index, image("part")}, Needs: []holdings.Need{{Image: "app:v1", Why: holdings.Listed}}},
		"b": {Images: []holdings.Image{cached, image("part")}},
		"c": {Images: []holdings.Image{partial, image("part")}},
	}
	assert.Equal(t, []holdings.Row{{Image: index, Replicas: []string{"a", "b"}, Needed: holdings.Listed}}, holdings.Merge(reports))
	assert.Equal(t, []holdings.Lack{{Need: reports["a"].Needs[0], MissingOn: []string{"c"}}}, holdings.Missing(reports))
	for node, want := range map[string]bool{"a": true, "b": false, "c": false} {
		assert.Equal(t, want, reports[node].Holds(holdings.Pushed(reports)), node)
	}
	assert.False(t, reports["a"].Holds([]holdings.Image{image("index", "v2")}), "a tag that has yet to arrive")
}
