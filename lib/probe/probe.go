// Package probe finds out whether an upstream works before the cluster is switched to it.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/imageset"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/settings"
	"example.com/registry/lib/upstream"
	"example.com/registry/lib/usage"
)

// Timeout bounds a whole probe.
const Timeout = 20 * time.Second

const releaseChannel = "release-channel"

// Sentinel is the content that shows that a registry is the right one. With none, a login is all that is tried.
type Sentinel struct {
	// ReleaseChannel asks for a tag in Deckhouse's release-channel repository.
	ReleaseChannel bool
	// Images asks for any one of these.
	Images []string
	// PathKnown excuses missing Images: the address is the one in effect, so only the login is in doubt.
	PathKnown bool
	// Anonymous asks for nothing past an answer if there are no Images, since public registries may refuse a
	// token that names no repository.
	Anonymous bool
}

// SentinelOf returns what the primary upstream of a spec must hold. running are images that pods have pulled, and
// effective is the upstream in effect, or nil.
func SentinelOf(spec v1alpha1.RegistryConfigSpec, hasReleases bool, running []string, effective *v1alpha1.MirroredEndpoint) Sentinel {
	asked := spec.Primary.Upstream
	sentinel := Sentinel{ReleaseChannel: hasReleases, PathKnown: effective != nil && effective.Host == asked.Host && effective.Path == asked.Path}
	if source := spec.Storage.Source; source != nil {
		sentinel.Images = usage.Sample(source.Images)
	}
	sentinel.Images = append(sentinel.Images, running...)
	return sentinel
}

func clientOf(registry v1alpha1.Registry, options upstream.Options) (*upstream.Client, error) {
	auth := cmp.Or(registry.Auth, &v1alpha1.Credentials{})
	endpoint, err := upstream.ParseEndpoint(string(registry.Scheme), registry.Host, registry.Path, registry.CA, oci.EncodeLogin(auth.Username, auth.Password))
	if err != nil {
		return nil, err
	}
	return upstream.New(endpoint, options)
}

// Run probes a canonical registry through the environment's proxy. The reason is v1alpha1.ReasonProbed if it passes.
func Run(ctx context.Context, registry v1alpha1.Registry, sentinel Sentinel) (reason, message string) {
	return run(ctx, registry, sentinel, upstream.Options{})
}

// Through returns Run with another proxy.
func Through(proxy settings.Proxy) Func {
	choose := (&httpproxy.Config{HTTPProxy: proxy.HTTPProxy, HTTPSProxy: proxy.HTTPSProxy, NoProxy: strings.Join(proxy.NoProxy, ",")}).ProxyFunc()
	return func(ctx context.Context, registry v1alpha1.Registry, sentinel Sentinel) (string, string) {
		return run(ctx, registry, sentinel, upstream.Options{Proxy: func(r *http.Request) (*url.URL, error) { return choose(r.URL) }})
	}
}

func run(ctx context.Context, registry v1alpha1.Registry, sentinel Sentinel, options upstream.Options) (reason, message string) {
	client, err := clientOf(registry, options)
	if err != nil {
		return v1alpha1.ReasonProbeFailed, err.Error()
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()

	if err := client.Ping(ctx); err != nil {
		return v1alpha1.ReasonUnreachable, describe(client.Endpoint(), err)
	}
	switch err := look(ctx, client, sentinel); {
	case err == nil:
		return v1alpha1.ReasonProbed, ""
	case errors.Is(err, upstream.ErrDenied):
		return v1alpha1.ReasonAuthFailed, err.Error()
	case errors.Is(err, upstream.ErrNotFound):
		return v1alpha1.ReasonSentinelMissing, err.Error() + "; check the path"
	default:
		return v1alpha1.ReasonUnreachable, describe(client.Endpoint(), err)
	}
}

func describe(endpoint upstream.Endpoint, err error) string {
	if len(upstream.Failures(err)) == 0 {
		return fmt.Sprintf("%s: no answer in %s", endpoint, Timeout)
	}
	return err.Error()
}

func look(ctx context.Context, client *upstream.Client, sentinel Sentinel) error {
	if sentinel.ReleaseChannel {
		tags, err := client.Tags(ctx, releaseChannel)
		if err == nil && len(tags) == 0 || errors.Is(err, upstream.ErrNotFound) {
			return fmt.Errorf("%s: tags of %s: %w", client, releaseChannel, upstream.ErrNotFound)
		}
		return err
	}
	if len(sentinel.Images) > 0 {
		if err := anyImage(ctx, client, sentinel.Images); !sentinel.PathKnown || !errors.Is(err, upstream.ErrNotFound) {
			return err
		}
	}
	if sentinel.Anonymous {
		return nil
	}
	response, err := client.Get(ctx, "/v2/")
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func anyImage(ctx context.Context, client *upstream.Client, images []string) error {
	failure := fmt.Errorf("%s: %s: %w", client, strings.Join(images, ", "), upstream.ErrNotFound)
	for _, image := range images {
		ref, err := imageset.ParseRef(image)
		if err != nil {
			continue
		}
		switch _, err = client.Resolve(ctx, ref.Repository, ref.Reference()); {
		case errors.Is(err, upstream.ErrNotFound):
		case errors.Is(err, upstream.ErrDenied):
			// Some registries deny a repository that does not exist, so another image may still pass.
			failure = err
		default:
			return err
		}
	}
	return failure
}
