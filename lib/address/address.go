// Package address turns registries as people type them into one canonical form, or names what is wrong.
// Its errors start with the field, and never repeat a value that could hold a credential.
package address

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

// MaxMirrors is the most mirrors that one registry may have.
const MaxMirrors = 32

const maxHostLength = 255

var hostName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// Trim drops the white space and byte order marks that copying and pasting leave around a value.
func Trim(value string) string {
	return strings.TrimFunc(value, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

// CleanUpstream returns the canonical form of a registry and its mirrors.
func CleanUpstream(typed v1alpha1.Upstream) (v1alpha1.Upstream, error) {
	if len(typed.Mirrors) > MaxMirrors {
		return v1alpha1.Upstream{}, fmt.Errorf("mirrors: %d are listed, and the limit is %d", len(typed.Mirrors), MaxMirrors)
	}
	registry, err := CleanRegistry(typed.Registry)
	if err != nil {
		return v1alpha1.Upstream{}, err
	}
	clean := v1alpha1.Upstream{Registry: registry}
	for i, mirror := range typed.Mirrors {
		if mirror, err = CleanRegistry(mirror); err != nil {
			return v1alpha1.Upstream{}, fmt.Errorf("mirrors[%d].%w", i, err)
		}
		clean.Mirrors = append(clean.Mirrors, mirror)
	}
	return clean, nil
}

// CleanRegistry returns the canonical form of one registry: a lower-case host without the scheme's own
// port, a path that is /a/b or empty, plain PEM, and credentials as a user name and password or nil.
func CleanRegistry(typed v1alpha1.Registry) (v1alpha1.Registry, error) {
	clean, err := cleanAddress(typed.Address)
	if err != nil {
		return v1alpha1.Registry{}, err
	}
	credentials, err := cleanCredentials(typed.Auth)
	if err != nil {
		return v1alpha1.Registry{}, fmt.Errorf("auth.%w", err)
	}
	return v1alpha1.Registry{Address: clean, Auth: credentials}, nil
}

func cleanAddress(typed v1alpha1.Address) (clean v1alpha1.Address, err error) {
	host := strings.ToLower(Trim(typed.Host))
	if strings.Contains(host+typed.Path, "@") {
		return clean, errors.New("host: an address cannot hold credentials or a digest; credentials go under auth")
	}
	scheme := v1alpha1.Scheme(strings.ToUpper(Trim(string(typed.Scheme))))
	if prefix, rest, found := strings.Cut(host, "://"); found {
		spelled := v1alpha1.Scheme(strings.ToUpper(prefix))
		if scheme != "" && scheme != spelled {
			return clean, fmt.Errorf("host: starts with %.10s:// but scheme is %.10s; drop the prefix and set scheme", prefix, scheme)
		}
		scheme, host = spelled, rest
	}
	clean.Scheme = cmp.Or(scheme, v1alpha1.SchemeHTTPS)
	if clean.Scheme != v1alpha1.SchemeHTTPS && clean.Scheme != v1alpha1.SchemeHTTP {
		return clean, fmt.Errorf("scheme: %.10q is neither HTTPS nor HTTP", clean.Scheme)
	}

	host, hostPath, _ := strings.Cut(host, "/")
	if clean.Host, err = CleanHost(host, clean.Scheme); err != nil {
		return clean, fmt.Errorf("host: %w", err)
	}
	if IsAgent(clean.Host) {
		return clean, fmt.Errorf("host: %s is the module's own address, so pulls would loop", clean.Host)
	}
	hostPath, path := strings.Trim(hostPath, "/"), strings.Trim(strings.ToLower(Trim(typed.Path)), "/")
	if hostPath != "" && path != "" && hostPath != path {
		return clean, fmt.Errorf("host: ends in the path %.100q, but path is %.100q; keep one", hostPath, path)
	}
	if path = cmp.Or(path, hostPath); path != "" {
		if !oci.ValidRepository(path) {
			return clean, fmt.Errorf("path: %.100q is not a repository prefix such as /deckhouse/ee", path)
		}
		clean.Path = "/" + path
	}

	if Trim(typed.CA) != "" {
		certs, err := pki.ParseBundle(typed.CA)
		if err != nil {
			return clean, fmt.Errorf("ca: %w", err)
		}
		clean.CA = pki.EncodeBundle(certs...)
	}
	return clean, nil
}

// CleanHost returns host[:port] in lower case, without the port if it is the scheme's own.
func CleanHost(typed string, scheme v1alpha1.Scheme) (string, error) {
	name, port := strings.ToLower(Trim(typed)), ""
	if name == "" {
		return "", errors.New("is required")
	}
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, ']') {
		number, err := strconv.ParseUint(name[colon+1:], 10, 16)
		if err != nil || number == 0 {
			return "", errors.New("the port is not a number from 1 to 65535")
		}
		name, port = name[:colon], ":"+strconv.FormatUint(number, 10)
	}
	if port == ":443" && scheme == v1alpha1.SchemeHTTPS || port == ":80" && scheme == v1alpha1.SchemeHTTP {
		port = ""
	}
	if ip, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil && ip.Is6() && ip.Zone() == "" && name[0] == '[' {
		return "[" + ip.String() + "]" + port, nil
	}
	if len(name) > maxHostLength || !hostName.MatchString(name) {
		return "", fmt.Errorf("%.100q is neither a host name nor an IP address; write IPv6 as [::1]:5000", name)
	}
	return name + port, nil
}

// HostKey is equal for hosts that differ only in letter case or a default port.
func HostKey(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ":80")
}

// IsAgent reports whether a canonical host is a name of the agent itself.
func IsAgent(host string) bool {
	name, port, _ := net.SplitHostPort(host)
	return host == platform.InClusterHost ||
		port == strconv.Itoa(platform.AgentPort) && (name == "localhost" || name == "127.0.0.1" || name == "::1")
}
