package syncer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

const (
	configurationFile   = "configuration.json"
	configurationFormat = 1
)

// configuration is all that a replica needs to serve. It is kept on disk, and is never changed in place.
type configuration struct {
	// Format is set on disk only.
	Format int    `json:"format"`
	Access access `json:"access"`
	// Spec is nil until RegistryStorage has been read.
	Spec *v1alpha1.RegistryStorageSpec `json:"spec,omitempty"`
	// Credentials holds the keys of the resolved Secret that Spec names.
	Credentials map[string]string `json:"credentials,omitempty"`
	// Peers maps the other replicas' nodes to their read listeners.
	Peers map[string]string `json:"peers,omitempty"`
}

// access is the content of the Secret registry-storage-access.
type access struct {
	Trust        string      `json:"trust"`
	Signer       pki.KeyPair `json:"signer"`
	ReadPassword string      `json:"readPassword"`
	PushPassword string      `json:"pushPassword"`
	SyncPassword string      `json:"syncPassword"`
}

func parseAccess(data map[string][]byte) (access, error) {
	var a access
	for _, field := range []struct {
		key   string
		value *string
	}{
		{platform.AccessTrustKey, &a.Trust},
		{platform.AccessSignerCertKey, &a.Signer.Cert},
		{platform.AccessSignerKeyKey, &a.Signer.Key},
		{platform.AccessReadPasswordKey, &a.ReadPassword},
		{platform.AccessPushPasswordKey, &a.PushPassword},
		{platform.AccessSyncPasswordKey, &a.SyncPassword},
	} {
		if *field.value = string(data[field.key]); *field.value == "" {
			return access{}, fmt.Errorf("the Secret %s has no %s", platform.StoreAccessSecret, field.key)
		}
	}
	return a, nil
}

// withSpec returns c with another spec and the credentials that it names. A key belongs to one endpoint
// for good, so one that has already left the Secret is still safe to use.
func (c configuration) withSpec(spec v1alpha1.RegistryStorageSpec, secret map[string][]byte) (configuration, error) {
	var endpoints []v1alpha1.Endpoint
	if spec.Upstream != nil {
		endpoints = spec.Upstream.Endpoints()
	}
	for _, source := range spec.ModuleSources {
		endpoints = append(endpoints, source.Endpoint)
	}
	credentials := map[string]string{}
	for _, endpoint := range endpoints {
		key := endpoint.SecretKey()
		if key == "" {
			continue
		}
		if credentials[key] = cmp.Or(string(secret[key]), c.Credentials[key]); credentials[key] == "" {
			return c, fmt.Errorf("the Secret %s has no key %s for %s", platform.ResolvedAuthSecret, key, endpoint.Host)
		}
	}
	// The controller flips this as replicas report; nothing here depends on it.
	spec.NeedSync = false
	c.Spec, c.Credentials = &spec, credentials
	return c, nil
}

// withPeers returns c with the addresses that the replicas other than self report.
func (c configuration) withPeers(self string, replicas []v1alpha1.ReplicaStatus) configuration {
	c.Peers = map[string]string{}
	for _, replica := range replicas {
		if replica.Node != self && replica.Address != "" {
			c.Peers[replica.Node] = replica.Address
		}
	}
	return c
}

func loadConfiguration(directory string) (configuration, error) {
	data, err := os.ReadFile(filepath.Join(directory, configurationFile))
	if err != nil {
		return configuration{}, err
	}
	var c configuration
	if err := json.Unmarshal(data, &c); err != nil {
		return configuration{}, fmt.Errorf("decode %s: %w", configurationFile, err)
	}
	if c.Format != configurationFormat {
		return configuration{}, fmt.Errorf("%s has format %d, and this release reads %d", configurationFile, c.Format, configurationFormat)
	}
	c.Format = 0
	return c, nil
}

func (c configuration) save(directory string) error {
	c.Format = configurationFormat
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(directory, configurationFile), data, 0o600, renameio.WithTempDir(directory))
}
