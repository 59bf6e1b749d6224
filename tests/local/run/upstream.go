package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/settings"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
)

const (
	sampleRepository = "hello"
	sampleRelease    = "v1.78.0"
)

// parseUpstream returns nil for an empty URL. Its errors never repeat the URL, which may hold a password.
func parseUpstream(typed string) (*settings.Registry, error) {
	if typed = strings.TrimSpace(typed); typed == "" {
		return nil, nil
	}
	parsed, err := url.Parse(typed)
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, errors.New("UPSTREAM must look like https://host/path, http://host:port/path or https://user:password@host/path")
	}
	registry := settings.Registry{Address: v1alpha1.Address{Host: parsed.Host, Path: parsed.Path, Scheme: v1alpha1.Scheme(strings.ToUpper(parsed.Scheme))}}
	if parsed.User != nil {
		password, _ := parsed.User.Password()
		registry.Auth = &settings.Auth{Username: parsed.User.Username(), Password: password}
	}
	// The operator would refuse the same, but only after the cluster has started.
	document, err := json.Marshal(local.Direct(registry))
	if err != nil {
		return nil, err
	}
	checked, err := settings.Parse(document)
	if err != nil {
		return nil, fmt.Errorf("UPSTREAM: %w", err)
	}
	return &checked.Primary.Upstream.Registry, nil
}

// sample is an upstream with a small platform release, a module, and an image that belongs to neither.
type sample struct {
	upstream *fixture.Upstream
	image    fixture.Artifact
	// manifests declare the release and the module as deployed.
	manifests string
}

func startSample(ctx context.Context, dir string) (*sample, error) {
	upstream, err := fixture.StartUpstream(ctx, fixture.UpstreamOptions{Dir: dir})
	if err != nil {
		return nil, err
	}
	image := fixture.Artifact{Repository: sampleRepository, Tag: "latest", Content: fixture.MultiPlatform("hello", 256<<10)}
	components := fixture.Components{Images: 4, ImageSize: 64 << 10}
	content := slices.Concat(fixture.Release(sampleRelease, components), fixture.Module("console", "v1.2.3", components), fixture.Bundle{image})
	manifests := fixture.DeckhouseCRDs() + fixture.DeckhouseRelease(sampleRelease, "Deployed") +
		fixture.ModuleSource("deckhouse", upstream.Host+upstream.Path+"/modules") + fixture.ModuleRelease("console", "v1.2.3", "Deployed")
	if err := content.Upload(ctx, upstream.Target()); err != nil {
		upstream.Close()
		return nil, err
	}
	return &sample{upstream, image, manifests}, nil
}

func (s *sample) pull(ctx context.Context, cluster *local.Cluster) error {
	agent, err := cluster.AgentEndpoint()
	if err != nil {
		return err
	}
	if err := (fixture.Bundle{s.image}).Verify(ctx, agent.Target()); err != nil {
		return err
	}
	fmt.Printf("Pulled %s/%s:%s through the agent (%s).\n", platform.InClusterAddress, s.image.Repository, s.image.Tag, s.image.Digest())
	return nil
}
