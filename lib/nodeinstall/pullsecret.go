package nodeinstall

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// loginsFor returns the entries of a Docker configuration that a kubelet would try for an image, in its
// order: the longest path first. With none, the one entry is nil, for an anonymous pull.
func loginsFor(image reference.Named, dockerConfig []byte) ([]*cri.AuthConfig, error) {
	var config struct {
		Auths map[string]struct{ Username, Password, Auth string } `json:"auths"`
	}
	if len(dockerConfig) > 0 && json.Unmarshal(dockerConfig, &config) != nil {
		return nil, errors.New("the pull secret is not a Docker configuration")
	}
	servers := slices.SortedFunc(maps.Keys(config.Auths), func(a, b string) int { return strings.Compare(scopeOf(b), scopeOf(a)) })
	var logins []*cri.AuthConfig
	for _, server := range servers {
		if entry := config.Auths[server]; covers(scopeOf(server), image) {
			logins = append(logins, &cri.AuthConfig{Username: entry.Username, Password: entry.Password, Auth: entry.Auth})
		}
	}
	if logins == nil {
		return []*cri.AuthConfig{nil}, nil
	}
	return logins, nil
}

// scopeOf turns the key of an entry into a host, a slash and the start of a repository.
func scopeOf(server string) string {
	host, prefix, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
	if strings.HasPrefix(prefix, "v1/") || strings.HasPrefix(prefix, "v2/") {
		prefix = prefix[len("v1/"):]
	}
	if host = strings.ToLower(host); host == "index.docker.io" {
		host = "docker.io"
	}
	return host + "/" + prefix
}

// covers lets a star stand for one label of the host.
func covers(scope string, image reference.Named) bool {
	host, prefix, _ := strings.Cut(scope, "/")
	domain := strings.ToLower(reference.Domain(image))
	// A pattern that is malformed matches nothing.
	matches, _ := path.Match(strings.ReplaceAll(host, ".", "/"), strings.ReplaceAll(domain, ".", "/"))
	return (matches || host == domain) && strings.HasPrefix(reference.Path(image), prefix)
}
