package retention

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/imageset"
	"example.com/registry/lib/manifest"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

// held is an image in a store, and what should become of it. Images refer to each other by name.
type held struct {
	name, in string
	// tags are separated by spaces; "hex" stands for the image's own hex digest.
	tags            string
	children, lists []string
	subject         string
	// idle is how long ago it was used. Its one layer, by default its own, has 100 bytes.
	idle  time.Duration
	layer string

	cached, lostTag, recent, damaged, badList, partial bool
	stays, goes                                        Reason
}

func ref(repository, name string) imageset.Ref {
	return imageset.Ref{Repository: repository, Digest: digest.FromString(name)}
}

func attachedTo(name string) string { return "sha256-" + digest.FromString(name).Encoded() }

func (h held) image(now time.Time) store.Image {
	img := store.Image{Whole: !h.partial, UsedAt: now.Add(-h.idle)}
	img.Digest, img.Pushed, img.LostTag = digest.FromString(h.name), !h.cached, h.lostTag
	if h.recent {
		img.PushedAt = now
	}
	if h.damaged {
		return img
	}
	img.Content = &manifest.Manifest{MediaType: manifest.OCIIndex}
	for _, child := range h.children {
		img.Content.Children = append(img.Content.Children, manifest.Ref{Digest: digest.FromString(child)})
	}
	if h.children == nil {
		img.Content = &manifest.Manifest{MediaType: manifest.OCIImage, Blobs: []manifest.Ref{{Digest: digest.FromString("layer " + cmp.Or(h.layer, h.name))}}}
	}
	if h.subject != "" {
		img.Content.Subject = digest.FromString(h.subject)
	}
	return img
}

func decide(in Input, images []held) (Plan, error) {
	in.Now, in.Sizes = time.Unix(1e9, 0), map[digest.Digest]int64{}
	in.Protected = func(record store.ManifestRecord) bool { return !record.PushedAt.IsZero() }
	byTag := map[imageset.Ref]held{}
	for _, h := range images {
		name, outside := strings.CutPrefix(h.in, "/")
		if !outside {
			name = oci.JoinPath(platform.InClusterPath, h.in)
		}
		at, found := slices.BinarySearchFunc(in.Inventory.Repositories, name, func(r store.Repository, name string) int { return cmp.Compare(r.Name, name) })
		if !found {
			in.Inventory.Repositories = slices.Insert(in.Inventory.Repositories, at, store.Repository{Name: name})
		}
		repository, img := &in.Inventory.Repositories[at], h.image(in.Now)
		repository.Manifests = append(repository.Manifests, img)
		in.Sizes[digest.FromString("layer "+cmp.Or(h.layer, h.name))] = 100
		for tag := range strings.FieldsSeq(strings.ReplaceAll(h.tags, "hex", img.Digest.Encoded())) {
			repository.Tags = append(repository.Tags, store.TagRecord{Name: tag, Digest: img.Digest, State: img.State})
			byTag[imageset.Ref{Repository: h.in, Tag: tag}] = h
		}
	}
	var err error
	if in.Releases, err = Releases(in.Inventory, in.Needs); err != nil {
		return Plan{}, err
	}
	for i := range in.Releases {
		release := &in.Releases[i]
		carrier, found := byTag[release.Image]
		if release.Images = []imageset.Ref{release.Image}; !found || carrier.badList {
			release.Err = errors.New("no list")
		}
		for _, name := range carrier.lists {
			release.Images = append(release.Images, ref(carrier.in, name))
		}
	}
	return Decide(in)
}

func TestVerdicts(t *testing.T) {
	onV3 := Needs{Platform: Versions{Deployed: "v1.3.0", Previous: "v1.2.0"}}
	deployed := held{name: "3", tags: "v1.3.0", stays: CurrentRelease}
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		in     Input
		images []held
	}{
		"passed releases go with what only they list": {Input{Needs: onV3}, []held{
			{name: "1", tags: "v1.1.0", lists: []string{"old", "shared", "back", "named", "index"}, goes: PassedRelease},
			{name: "1rc", tags: "1.1.9-rc.1", cached: true, goes: PassedRelease},
			{name: "2", tags: "v1.2.0", lists: []string{"shared"}, stays: CurrentRelease},
			{name: "2.1", tags: "v1.2.1", stays: CurrentRelease},
			deployed,
			{name: "10", tags: "v1.10.0", lists: []string{"back"}, stays: CurrentRelease},
			{name: "old", tags: "hex", goes: PassedRelease},
			{name: "signature", subject: "old", goes: PartOfRemoved},
			{name: "index", tags: "hex", children: []string{"amd64"}, goes: PassedRelease},
			{name: "amd64", goes: PartOfRemoved},
			{name: "shared", tags: "hex", stays: CurrentRelease},
			{name: "back", stays: CurrentRelease},
			{name: "named", tags: "hex mine", stays: PushedTag},
			{name: "unlisted", tags: "hex", stays: PushedByDigest},
			{name: "installer 1", in: "install", tags: "v1.1.0", goes: PassedRelease},
			{name: "channel 1", in: "release-channel", tags: "v1.1.0", goes: PassedRelease},
			{name: "channel 0", in: "release-channel", tags: "v1.0.0 rock-solid", stays: PushedTag},
			{name: "somebody's", in: "app", tags: "v0.0.1", stays: PushedTag},
			{name: "adopted", in: "/elsewhere", lostTag: true, stays: Foreign},
		}},
		"use, the list and a recent push keep passed images": {
			Input{Needs: Needs{Platform: onV3.Platform, InUse: []imageset.Ref{{Tag: "v1.0.0"}, ref("", "running")}, Listed: []imageset.Ref{ref("", "listed")}}},
			[]held{
				deployed,
				{name: "0", tags: "v1.0.0", lists: []string{"of 0"}, stays: InUse},
				{name: "of 0", stays: PartOfKept},
				{name: "1", tags: "v1.1.0", lists: []string{"running", "listed", "checked"}, goes: PassedRelease},
				{name: "running", stays: InUse},
				{name: "listed", stays: Listed},
				{name: "checked", recent: true, stays: RecentlyPushed},
			},
		},
		"a pending release stays, however low its version": {Input{Needs: Needs{Platform: onV3.Platform, Wanted: []imageset.Ref{{Tag: "v1.0.0"}}}}, []held{
			deployed,
			{name: "0", tags: "v1.0.0", lists: []string{"of 0"}, stays: CurrentRelease},
			{name: "of 0", tags: "hex", stays: PartOfKept},
			{name: "1", tags: "v1.1.0", lists: []string{"of 0"}, goes: PassedRelease},
		}},
		"with no previous version named, the highest held below stays": {Input{Needs: Needs{Platform: Versions{Deployed: "v1.3.0"}}}, []held{
			deployed, {name: "2", tags: "v1.2.0", stays: CurrentRelease}, {name: "1", tags: "v1.1.0", goes: PassedRelease},
		}},
		"after a rollback the deployed version is the lowest": {Input{Needs: Needs{Platform: Versions{Deployed: "v1.3.0", Previous: "v1.4.0"}}}, []held{
			deployed, {name: "4", tags: "v1.4.0", stays: CurrentRelease}, {name: "2", tags: "v1.2.0", goes: PassedRelease},
		}},
		"with no deployed version none is passed": {Input{}, []held{{name: "1", tags: "v1.1.0", stays: PushedTag}}},
		"nor on a development build": {Input{Needs: Needs{Platform: Versions{Deployed: "main"}}}, []held{
			{name: "main", tags: "main", lists: []string{"part"}, stays: CurrentRelease},
			{name: "part", lostTag: true, stays: CurrentRelease},
			{name: "1", tags: "v1.1.0", stays: PushedTag},
		}},
		"each module has its own versions": {
			Input{Needs: Needs{Modules: map[string]Versions{"modules/a": {"v3.0.0", "v2.0.0"}, "module-sources/s/b": {"v2.0.0", "v2.0.0"}}}},
			[]held{
				{name: "a1", in: "modules/a", tags: "v1.0.0", lists: []string{"of a1"}, goes: PassedRelease},
				{name: "of a1", in: "modules/a", tags: "hex", goes: PassedRelease},
				{name: "a1 release", in: "modules/a/release", tags: "v1.0.0", goes: PassedRelease},
				{name: "a extra", in: "modules/a/extra/db", tags: "v1.0.0", stays: PushedTag},
				{name: "a3", in: "modules/a", tags: "v3.0.0", stays: CurrentRelease},
				{name: "b1", in: "module-sources/s/b", tags: "v1.0.0", goes: PassedRelease},
				{name: "b2", in: "module-sources/s/b", tags: "v2.0.0", stays: CurrentRelease},
				{name: "c1", in: "modules/c", tags: "v1.0.0", cached: true, stays: ModuleNotDeployed},
				{name: "entry", in: "modules", tags: "a", cached: true, stays: ModuleCatalogue},
				{name: "old entry", in: "modules", lostTag: true, goes: Untagged},
			},
		},
		"having no tag is not enough to go": {Input{}, []held{
			{name: "index", tags: "latest", children: []string{"inner"}, stays: PushedTag},
			{name: "inner", children: []string{"amd64"}, stays: PartOfKept},
			{name: "amd64", lostTag: true, stays: PartOfKept},
			{name: "signature", subject: "amd64", stays: PartOfKept},
			{name: "early signature", subject: "absent", stays: PushedByDigest},
			{name: "old index", lostTag: true, children: []string{"amd64", "arm64"}, goes: Untagged},
			{name: "arm64", goes: PartOfRemoved},
			{name: "cached index", cached: true, lostTag: true, children: []string{"skipped by a pusher"}, goes: Untagged},
			{name: "skipped by a pusher", stays: PushedByDigest},
			{name: "pulled by digest", cached: true, stays: Cached},
		}},
		"what is attached by a tag shares the fate of its image": {Input{Needs: onV3}, []held{
			deployed,
			{name: "signature of 3", tags: attachedTo("3") + ".sig", stays: PartOfKept},
			{name: "1", tags: "v1.1.0", lists: []string{"old"}, goes: PassedRelease},
			{name: "old", tags: "hex", goes: PassedRelease},
			{name: "signature", tags: attachedTo("old") + ".sig", goes: PartOfRemoved},
			{name: "attestation", tags: attachedTo("old") + ".att", goes: PartOfRemoved},
			{name: "its signature", tags: attachedTo("attestation") + ".sig", goes: PartOfRemoved},
			{name: "list of referrers", tags: attachedTo("old"), children: []string{"referrer"}, goes: PartOfRemoved},
			{name: "referrer", subject: "old", goes: PartOfRemoved},
			{name: "also named", tags: attachedTo("old") + ".sbom mine", stays: PushedTag},
			{name: "only alike", tags: attachedTo("old") + ".backup", stays: PushedTag},
			{name: "kept apart", in: "signatures", tags: attachedTo("old") + ".sig", stays: PushedTag},
			{name: "early", tags: attachedTo("absent") + ".sig", stays: PushedTag},
			{name: "copy", cached: true, lostTag: true, goes: Untagged},
			{name: "pushed for a copy", tags: attachedTo("copy") + ".sig", stays: PushedByDigest},
			{name: "itself", tags: attachedTo("itself"), stays: PushedTag},
			{name: "index", tags: attachedTo("child"), children: []string{"child"}, stays: PushedTag},
			{name: "child", stays: PartOfKept},
		}},
		"what cannot be read keeps all that it might need": {Input{Needs: onV3}, []held{
			deployed,
			{name: "1", tags: "v1.1.0", badList: true, stays: Unreadable},
			{name: "glanced at", tags: "v1.9.0", cached: true, badList: true, stays: CurrentRelease},
			{name: "broken", in: "app", tags: "latest", damaged: true, stays: PushedTag},
			{name: "perhaps its child", in: "app", lostTag: true, stays: Unreadable},
			{name: "broken copy", in: "other", tags: "latest", cached: true, damaged: true, goes: Damaged},
		}},
		"eviction takes the longest unused, and no more than it must": {
			Input{Shortage: 250, Needs: Needs{Refetchable: true, InUse: []imageset.Ref{ref("", "running")}}},
			[]held{
				{name: "running", cached: true, idle: 9 * day, stays: InUse},
				{name: "pushed", tags: "mine", idle: 9 * day, stays: PushedTag},
				{name: "frees nothing", cached: true, layer: "pushed", idle: 8 * day, goes: Evicted},
				{name: "garbage", cached: true, lostTag: true, goes: Untagged},
				{name: "old index", cached: true, children: []string{"own", "shared"}, idle: 7 * day, goes: Evicted},
				{name: "own", cached: true, idle: 7 * day, goes: Evicted},
				{name: "shared", cached: true, idle: 7 * day, stays: Cached},
				{name: "index with a used child", cached: true, children: []string{"shared", "used"}, idle: 9 * day, stays: Cached},
				{name: "used", cached: true, idle: day, stays: Cached},
				{name: "next", tags: "latest", cached: true, idle: 6 * day, goes: Evicted},
				{name: "last", cached: true, idle: 5 * day, stays: Cached},
			},
		},
		"nothing is evicted without an upstream that stays": {Input{Shortage: 1000}, []held{{name: "a", cached: true, idle: day, stays: Cached}}},
		"making room spares a pull in progress and all that was pushed": {
			Input{Shortage: 1000, CachedOnly: true, Needs: Needs{Refetchable: true, Platform: onV3.Platform}},
			[]held{
				{name: "arriving", cached: true, partial: true, stays: Cached},
				{name: "never finished", cached: true, partial: true, idle: day, goes: Evicted},
				{name: "1", tags: "v1.1.0", stays: PushedByDigest},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := decide(c.in, c.images)
			require.NoError(t, err)
			require.Len(t, plan.Verdicts, len(c.images))
			for _, h := range c.images {
				verdict := plan.Verdicts[slices.IndexFunc(plan.Verdicts, func(v Verdict) bool { return v.Image.Digest == digest.FromString(h.name) })]
				assert.Equal(t, h.goes != "", verdict.Remove, h.name)
				assert.Equal(t, cmp.Or(h.stays, h.goes), verdict.Reason, h.name)
			}
		})
	}
}

func TestNoPlanWhenWhatMustStayIsNotKnown(t *testing.T) {
	onV3 := Needs{Platform: Versions{Deployed: "v1.3.0"}}
	for cause, c := range map[string]struct {
		needs  Needs
		images []held
	}{
		"platform v1.2.0 must be": {Needs{Platform: Versions{Deployed: "v1.3.0", Previous: "v1.2.0"}}, []held{
			{name: "3", tags: "v1.3.0"}, {name: "2", tags: "v1.2.0", cached: true, badList: true},
		}},
		"no releases were read":   {Needs{Unknown: errors.New("no releases were read")}, nil},
		"platform v1.3.0 must be": {onV3, []held{{name: "1", tags: "v1.1.0"}}},
		"v1.4.0 must be kept, but are not known (push it whole, or remove its tag": {onV3, []held{{name: "3", tags: "v1.3.0"}, {name: "4", tags: "v1.4.0", badList: true}}},
		"modules/a v1.0.0 must be":    {Needs{Modules: map[string]Versions{"modules/a": {Deployed: "v1.0.0"}}}, nil},
		`"latest" of the platform is`: {Needs{Platform: Versions{Deployed: "v1.3.0", Previous: "latest"}}, nil},
	} {
		_, err := decide(Input{Needs: c.needs}, c.images)
		assert.ErrorContains(t, err, cause)
	}
}
