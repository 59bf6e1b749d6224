package syncer

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/retention"
)

func TestNeeds(t *testing.T) {
	spec := v1alpha1.RegistryStorageSpec{
		Upstream: &v1alpha1.MirroredEndpoint{},
		Set: v1alpha1.ReleaseSet{
			Platform: "v1.3.0", PreviousPlatform: "v1.1.0",
			Modules:         []v1alpha1.ModuleVersion{{Name: "console", Version: "v2.0.0", Source: "deckhouse"}, {Name: "moved", Version: "v5.0.0", Source: "own"}},
			PreviousModules: []v1alpha1.ModuleVersion{{Name: "console", Version: "v1.0.0", Source: "deckhouse"}, {Name: "moved", Version: "v4.0.0", Source: "deckhouse"}},
		},
		Source:      &v1alpha1.Source{Images: []string{"listed:1"}},
		ImagesInUse: []string{"used:1", "Not A Name"},
	}
	assert.Equal(t, retention.Needs{
		Platform: retention.Versions{Deployed: "v1.3.0", Previous: "v1.1.0"},
		Modules: map[string]retention.Versions{
			"modules/console": {Deployed: "v2.0.0", Previous: "v1.0.0"}, "module-sources/own/moved": {Deployed: "v5.0.0"},
		},
		Listed: []imageset.Ref{{Repository: "listed", Tag: "1"}}, InUse: []imageset.Ref{{Repository: "used", Tag: "1"}},
		Refetchable: true,
	}, needsOf(&spec))

	spec.Set.PendingPlatform = "v1.0.0"
	spec.Set.PendingModules = []v1alpha1.ModuleVersion{{Name: "console", Version: "v0.9.0", Source: "deckhouse"}}
	spec.Set.Modules = append(spec.Set.Modules, v1alpha1.ModuleVersion{Name: "console", Version: "v3.0.0", Source: "deckhouse"})
	assert.ElementsMatch(t, []imageset.Ref{
		{Tag: "v1.0.0"}, {Repository: "modules/console", Tag: "v0.9.0"}, {Repository: "modules/console", Tag: "v2.0.0"},
	}, needsOf(&spec).Wanted)

	spec.AirGapRequested = true
	assert.False(t, needsOf(&spec).Refetchable, "the upstream is on its way out")
	assert.False(t, needsOf(&v1alpha1.RegistryStorageSpec{}).Refetchable)

	spec.Source.Images = []string{"Not A Name"}
	assert.ErrorContains(t, needsOf(&spec).Unknown, "source.images")
	assert.ErrorContains(t, needsOf(nil).Unknown, "has not been read")
}
