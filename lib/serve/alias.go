package serve

import (
	"cmp"
	"slices"
	"strings"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// Alias is another name of the store's content: the host and path of an upstream or a mirror.
// containerd sends the host as the ns parameter.
type Alias struct{ Host, Path string }

// sortAliases puts longer paths first, so that the closest one matches.
func sortAliases(aliases []Alias) []Alias {
	sorted := make([]Alias, len(aliases))
	for i, alias := range aliases {
		sorted[i] = Alias{Host: plainHost(alias.Host), Path: strings.Trim(alias.Path, "/")}
	}
	slices.SortStableFunc(sorted, func(a, b Alias) int { return cmp.Compare(len(b.Path), len(a.Path)) })
	return sorted
}

func plainHost(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ":80")
}

// resolve returns the store's name for the repository that a reader asked for.
func (s *settings) resolve(namespace, repository string) (string, bool) {
	host := plainHost(namespace)
	if name, _, _ := strings.Cut(host, ":"); host == "" || name == platform.ServiceName {
		return repository, ours(repository)
	}
	for _, alias := range s.aliases {
		if relative, under := oci.CutPath(repository, alias.Path); under && alias.Host == host {
			repository = oci.JoinPath(platform.InClusterPath, relative)
			return repository, oci.ValidRepository(repository)
		}
	}
	return "", false
}

// ours reports whether a repository is within what the accounts may reach.
func ours(repository string) bool {
	_, under := oci.CutPath(repository, platform.InClusterPath)
	return under
}
