package address_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
)

type at = v1alpha1.Address

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	authority, err := pki.NewAuthority("test", time.Now(), time.Hour)
	require.NoError(t, err)
	pasted := "\ufeff# ours\r\n  " + strings.ReplaceAll(authority.Cert, "\n", " \r\n  ")
	plain := at{Host: "r.example", Path: "/a/b", Scheme: "HTTPS"}
	for typed, want := range map[at]at{
		{Host: "r.example", Path: "a/b"}:                                       plain,
		{Host: " HTTPS://R.Example:443/ \n", Path: " /A/b// "}:                 plain,
		{Host: "r.example/a/b/", Scheme: "https"}:                              plain,
		{Host: "\ufeffr.example/a/b", Path: "/a/b", CA: " \n"}:                 plain,
		{Host: "http://r.example:80"}:                                          {Host: "r.example", Scheme: "HTTP"},
		{Host: "r.example:443", Scheme: "HTTP", Path: "/"}:                     {Host: "r.example:443", Scheme: "HTTP"},
		{Host: "[2001:DB8:0::1]:05000"}:                                        {Host: "[2001:db8::1]:5000", Scheme: "HTTPS"},
		{Host: "10.0.0.1", CA: strings.ReplaceAll(authority.Cert, "\n", "\r")}: {Host: "10.0.0.1", Scheme: "HTTPS", CA: authority.Cert},
		{Host: "10.0.0.1", CA: pasted + strings.TrimSpace(authority.Cert)}:     {Host: "10.0.0.1", Scheme: "HTTPS", CA: authority.Cert + authority.Cert},
	} {
		clean, err := address.CleanRegistry(v1alpha1.Registry{Address: typed})
		require.NoError(t, err, typed)
		require.Equal(t, want, clean.Address)
		again, err := address.CleanRegistry(clean)
		require.NoError(t, err)
		require.Equal(t, clean, again)
	}

	for typed, want := range map[at]string{
		{}:                                    "host: is required",
		{Host: "user:hunter2@r.example"}:      "host: an address cannot hold credentials",
		{Host: "user:hunter2"}:                "host: the port",
		{Host: "r.example:70000"}:             "host: the port",
		{Host: "2001:db8::1"}:                 "[::1]:5000",
		{Host: "r.example\"\n[host.x]"}:       "neither a host name",
		{Host: "http://r", Scheme: "HTTPS"}:   "host: starts with http://",
		{Host: "ftp://r"}:                     "scheme:",
		{Host: "r/a", Path: "b"}:              "keep one",
		{Host: "r", Path: "a/../b"}:           "path:",
		{Host: "r", Path: "a?b"}:              "path:",
		{Host: "registry.d8-system.svc:5001"}: "loop",
		{Host: "LOCALHOST:5001"}:              "loop",
		{Host: "r", CA: "text"}:               "ca: holds no PEM",
		{Host: "r", CA: authority.Key}:        "ca: PEM block 1 is a PRIVATE KEY",
		{Host: "r", CA: authority.Cert[:200] + "\n" + authority.Cert}: "ca: 1 of 2 PEM blocks",
	} {
		_, err := address.CleanRegistry(v1alpha1.Registry{Address: typed})
		require.ErrorContains(t, err, want, typed)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCredentials(t *testing.T) {
	type login = v1alpha1.Credentials
	const odd = `[{a: "b" #c `
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	clean := func(typed login) (*login, error) {
		registry, err := address.CleanRegistry(v1alpha1.Registry{Address: at{Host: "r"}, Auth: &typed})
		return registry.Auth, err
	}
	for typed, want := range map[login]*login{
		{}:                                    nil,
		{Auth: encode(":")}:                   nil,
		{Username: " u\n", Password: odd}:     {Username: "u", Password: odd},
		{Username: "u", Password: "p\r\n"}:    {Username: "u", Password: "p"},
		{Auth: encode("u:" + odd)}:            {Username: "u", Password: odd},
		{Auth: "dTpw\nCg==\n", Username: "x"}: {Username: "u", Password: "p"},
	} {
		got, err := clean(typed)
		require.NoError(t, err, typed)
		require.Equal(t, want, got, typed)
	}
	for typed, want := range map[login]string{{Auth: "u:p"}: "auth.auth:", {Auth: encode("up")}: "auth.auth:", {Username: "a:b"}: "auth.username:"} {
		_, err := clean(typed)
		require.ErrorContains(t, err, want)
	}
	require.True(t, address.FormsAgree(&login{Auth: encode("u:p"), Username: "u", Password: "p"}))
	require.True(t, address.FormsAgree(&login{Auth: encode("u:p")}))
	require.False(t, address.FormsAgree(&login{Auth: encode("u:p"), Username: "u", Password: "q"}))
}

func TestMirrors(t *testing.T) {
	upstream := v1alpha1.Upstream{Registry: v1alpha1.Registry{Address: at{Host: "r"}}, Mirrors: []v1alpha1.Registry{{Address: at{Host: "m"}}, {}}}
	_, err := address.CleanUpstream(upstream)
	require.ErrorContains(t, err, "mirrors[1].host")
	upstream.Mirrors = make([]v1alpha1.Registry, address.MaxMirrors+1)
	_, err = address.CleanUpstream(upstream)
	require.ErrorContains(t, err, "the limit is 32")
}
