package upstream

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"strings"

	"example.com/registry/lib/oci"
)

// Endpoint says where a registry is and how to be let in. It is comparable, so that a caller can
// keep a Client, with its connections and tokens, for as long as the endpoint stays the same.
type Endpoint struct {
	// Scheme is "http" or "https" in any letter case; empty means https.
	Scheme string
	Host   string
	// Path is put before every repository.
	Path string
	// CA is a PEM bundle. It adds to the system's roots, which a redirect to a storage service needs.
	CA                 string
	Username, Password string
	// Direct marks one of the module's own replicas: the environment's proxy is not used, a CA
	// replaces the system's roots, and the text of its errors is trusted enough to be passed on.
	Direct bool
	// Relay leaves challenges to the caller: see Error.Challenges and WithHeader.
	Relay bool
}

// A host becomes the name of a directory on the nodes, so it may hold nothing else.
var hostPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9._-]*|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$`)

// ValidHost reports whether host is a name or an address in lower case, with an optional port.
func ValidHost(host string) bool { return hostPattern.MatchString(host) }

// ParseEndpoint checks the fields with which the module's resources name a registry, and makes them
// canonical. login is that of oci.EncodeLogin, or empty.
func ParseEndpoint(scheme, host, path, ca, login string) (Endpoint, error) {
	e := Endpoint{Scheme: cmp.Or(strings.ToLower(scheme), "https"), Host: strings.ToLower(host), Path: strings.Trim(path, "/"), CA: ca}
	if !ValidHost(e.Host) {
		return Endpoint{}, errors.New("host is not a name or an address with an optional port")
	}
	if e.Path != "" && !oci.ValidRepository(e.Path) {
		return Endpoint{}, fmt.Errorf("%s: path %.300q is not a repository prefix", e.Host, path)
	}
	var err error
	if e.Username, e.Password, err = oci.DecodeLogin(login); err != nil {
		return Endpoint{}, fmt.Errorf("%s: the login %w", e.Host, err)
	}
	return e, nil
}

// HasLogin reports whether the endpoint has credentials.
func (e Endpoint) HasLogin() bool { return e.Username != "" || e.Password != "" }

// String names the endpoint without its credentials.
func (e Endpoint) String() string {
	return strings.TrimSuffix(e.Host+"/"+strings.Trim(e.Path, "/"), "/")
}

// URL returns the scheme and the host that are dialled, which for Docker Hub is not the one that images name.
func (e Endpoint) URL() string {
	origin := e.origin()
	return origin.String()
}

// DialledHost is the host of URL.
func (e Endpoint) DialledHost() string { return e.origin().Host }

func (e Endpoint) origin() url.URL {
	origin := url.URL{Scheme: cmp.Or(strings.ToLower(e.Scheme), "https"), Host: strings.ToLower(e.Host)}
	if name := strings.TrimSuffix(origin.Host, ":443"); name == "docker.io" || name == "index.docker.io" {
		origin.Host = "registry-1.docker.io"
	}
	return origin
}

// LogValue keeps credentials out of logs.
func (e Endpoint) LogValue() slog.Value { return slog.StringValue(e.String()) }

func originOf(endpoint Endpoint) (url.URL, error) {
	origin := endpoint.origin()
	if parsed, err := url.Parse("//" + origin.Host); err != nil || origin.Host == "" || parsed.Host != origin.Host {
		// The text is left out: a host that does not parse may be a URL with a password in it.
		return url.URL{}, errors.New("a registry's host must be a name or an address, with an optional port")
	}
	if origin.Scheme != "http" && origin.Scheme != "https" {
		return url.URL{}, fmt.Errorf("%s: scheme %q is neither HTTP nor HTTPS", endpoint, endpoint.Scheme)
	}
	return origin, nil
}

func (e Endpoint) hasCA() bool { return strings.TrimSpace(e.CA) != "" }

// roots returns what the endpoint's servers are checked against. Nil stands for the system's roots.
func (e Endpoint) roots() *x509.CertPool {
	if !e.hasCA() {
		return nil
	}
	roots := x509.NewCertPool()
	if !e.Direct {
		// A system without a trust store leaves the CA alone.
		if system, err := x509.SystemCertPool(); err == nil {
			roots = system
		}
	}
	roots.AppendCertsFromPEM([]byte(e.CA))
	return roots
}
