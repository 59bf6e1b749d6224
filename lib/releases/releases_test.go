package releases_test

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/releases"
)

func TestSet(t *testing.T) {
	platform := func(version, phase string) releases.Release {
		return releases.Release{Name: version, Version: version, Phase: phase}
	}
	console := func(version, phase string) releases.Release {
		return releases.Release{Name: "console-" + version, Module: "console", Version: version, Phase: phase}
	}
	module := func(version string) []v1alpha1.ModuleVersion {
		return []v1alpha1.ModuleVersion{{Name: "console", Version: version, Source: "deckhouse"}}
	}
	for name, test := range map[string]struct {
		all     []releases.Release
		running string
		want    v1alpha1.ReleaseSet
	}{
		"plain Kubernetes": {},
		"ordered by version, not by name": {
			all: []releases.Release{
				platform("v1.9.0", "Superseded"), platform("v1.10.0", "Superseded"), platform("v1.11.0", "Deployed"),
				platform("v1.100.0", "Pending"), platform("v1.13.0", "Pending"), platform("v1.12.0", "Skipped"),
			},
			running: "v1.10.0",
			want:    v1alpha1.ReleaseSet{Platform: "v1.11.0", PreviousPlatform: "v1.10.0", PendingPlatform: "v1.13.0"},
		},
		"two deployed in mid-update": {
			all:  []releases.Release{platform("v1.1.0", "Superseded"), platform("v1.2.0", "Deployed"), platform("v1.3.0", "Deployed")},
			want: v1alpha1.ReleaseSet{Platform: "v1.3.0", PreviousPlatform: "v1.2.0"},
		},
		"the running tag stands in": {running: "main", want: v1alpha1.ReleaseSet{Platform: "main"}},
		"none deployed": {
			all:  []releases.Release{platform("v1.1.0", "Superseded")},
			want: v1alpha1.ReleaseSet{PreviousPlatform: "v1.1.0", Error: "no DeckhouseRelease is Deployed, and the running version is unknown"},
		},
		"modules get their v": {
			all:  []releases.Release{console("1.0.0", "Superseded"), console("1.1.0", "Superseded"), console("1.2.0", "Deployed"), console("v1.3.0", "Pending")},
			want: v1alpha1.ReleaseSet{Modules: module("v1.2.0"), PreviousModules: module("v1.1.0"), PendingModules: module("v1.3.0")},
		},
		"only a deployed release that cannot be read is an error": {
			all:  []releases.Release{platform("aaa", "Pending"), console("latest", "Deployed")},
			want: v1alpha1.ReleaseSet{Error: `release console-latest: "latest" is not a version`},
		},
	} {
		require.Equal(t, test.want, releases.Set(test.all, test.running), name)
	}
}

func TestSchedule(t *testing.T) {
	for want, windows := range map[string][]releases.Window{
		"17 3 * * *":   {{From: "night"}},
		"30 2 * * 0,6": {{From: "02:30", Days: []string{"Sat", "sun"}}, {From: "04:00"}},
		"0 4 * * *":    {{From: "02:30", Days: []string{"Caturday"}}, {From: "4:00"}},
	} {
		require.Equal(t, want, releases.Masters{Windows: windows}.Schedule())
	}
}

func TestSourceTakesOnlyItsOwnHostsLogin(t *testing.T) {
	config := `{"auths": {"other.example": {"auth": "eDp5"}, "https://Vendor.example/v1/": {"auth": "dTpw"}}}`
	source := releases.Source{Repo: "vendor.example/modules", DockerConfig: base64.StdEncoding.EncodeToString([]byte(config))}
	registry, err := source.Registry()
	require.NoError(t, err)
	require.Equal(t, &v1alpha1.Credentials{Username: "u", Password: "p"}, registry.Auth)

	source.Repo = "third.example"
	registry, err = source.Registry()
	require.NoError(t, err)
	require.Nil(t, registry.Auth)

	source.DockerConfig = "{}"
	_, err = source.Registry()
	require.ErrorContains(t, err, "dockerCfg")
}
