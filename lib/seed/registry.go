package seed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry is a place that holds the module's images, and the way to reach it.
type Registry struct {
	// Address is host[:port][/path].
	Address string
	// PlainHTTP allows HTTP when the registry does not speak HTTPS.
	PlainHTTP bool
	// Username and Password are optional.
	Username, Password string
	// Transport replaces the default transport, which trusts the system's roots.
	Transport http.RoundTripper
}

// ParseRegistry reads an address as people type it: with a scheme, in any case, with slashes and spaces around it.
func ParseRegistry(typed string) (Registry, error) {
	address := strings.ToLower(strings.TrimSpace(typed))
	if strings.Contains(address, "@") {
		return Registry{}, errors.New("a registry address holds neither credentials nor a digest")
	}
	address, plain := strings.CutPrefix(address, "http://")
	address = strings.Trim(strings.TrimPrefix(address, "https://"), "/")
	// ParseNamed also refuses a first word that a runtime would take for a Docker Hub account.
	if _, err := reference.ParseNamed(address + "/path/" + Agent); err != nil {
		return Registry{}, fmt.Errorf("registry %q is not of the form host.domain[:port][/path]", typed)
	}
	return Registry{Address: address, PlainHTTP: plain}, nil
}

// Host is the address without its path.
func (r Registry) Host() string {
	host, _, _ := strings.Cut(r.Address, "/")
	return host
}

// Tag names a program's image in the registry.
func (r Registry) Tag(program, version string) (name.Tag, error) {
	if err := CheckVersion(version); err != nil {
		return name.Tag{}, err
	}
	var options []name.Option
	if r.PlainHTTP {
		options = append(options, name.Insecure)
	}
	return name.NewTag(Reference(r.Address, program, version), options...)
}

// PullOptions has go-containerregistry act as a node would: with the given account or with none.
func (r Registry) PullOptions(ctx context.Context) []remote.Option {
	options := []remote.Option{remote.WithContext(ctx)}
	if r.Transport != nil {
		options = append(options, remote.WithTransport(r.Transport))
	}
	if r.Username != "" {
		options = append(options, remote.WithAuth(&authn.Basic{Username: r.Username, Password: r.Password}))
	}
	return options
}

// pushOptions turns to the user's Docker configuration when no account is given.
func (r Registry) pushOptions(ctx context.Context) []remote.Option {
	if r.Username != "" {
		return r.PullOptions(ctx)
	}
	return append(r.PullOptions(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// CheckVersion refuses a version that cannot be an image tag.
func CheckVersion(version string) error {
	if version == "" || reference.TagRegexp.FindString(version) != version {
		return fmt.Errorf("version %q is not a valid image tag", version)
	}
	return nil
}
