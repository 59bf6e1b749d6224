package releases

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
)

// Source is the registry of a ModuleSource, as the object has it.
type Source struct {
	Name   string
	Repo   string
	Scheme string
	CA     string
	// DockerConfig is a Docker config.json in base64.
	DockerConfig string
}

// Registry returns the source's canonical address, with the login that its Docker config has for that host.
func (s Source) Registry() (v1alpha1.Registry, error) {
	registry, err := address.CleanRegistry(v1alpha1.Registry{
		Address: v1alpha1.Address{Host: s.Repo, Scheme: v1alpha1.Scheme(s.Scheme), CA: s.CA},
	})
	if err != nil || address.Trim(s.DockerConfig) == "" {
		return registry, err
	}
	var config struct {
		Auths map[string]v1alpha1.Credentials `json:"auths"`
	}
	decoded, err := base64.StdEncoding.DecodeString(address.Trim(s.DockerConfig))
	if err != nil || json.Unmarshal(decoded, &config) != nil {
		return registry, errors.New("dockerCfg: is not a Docker config in base64")
	}
	for _, server := range slices.Sorted(maps.Keys(config.Auths)) {
		login := config.Auths[server]
		entry, err := address.CleanRegistry(v1alpha1.Registry{Address: v1alpha1.Address{Host: server}, Auth: &login})
		if err == nil && address.HostKey(entry.Host) == address.HostKey(registry.Host) {
			registry.Auth = entry.Auth
		}
	}
	return registry, nil
}
