package address_test

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/distribution/reference"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
)

func FuzzCleanAddressesAreStableAndSafeInAURL(f *testing.F) {
	for _, seed := range []at{
		{Host: " HTTPS://R.Example:443/ \n", Path: " /A/b// "}, {Host: "\ufeffr.example/a/b/", Scheme: "https"},
		{Host: "r.example:443", Scheme: "HTTP", Path: "/"}, {Host: "[2001:DB8:0::1]:05000"}, {Host: "user:hunter2@r.example"},
		{Host: "r.example\"\n[host.x]"}, {Host: "r", Path: "a/../b"}, {Host: "r", Path: "a?b"},
	} {
		f.Add(string(seed.Scheme), seed.Host, seed.Path)
	}
	f.Fuzz(func(t *testing.T, scheme, host, prefix string) {
		clean, err := address.CleanRegistry(v1alpha1.Registry{Address: at{Scheme: v1alpha1.Scheme(scheme), Host: host, Path: prefix}})
		if err != nil {
			require.Regexp(t, "^(scheme|host|path): ", err.Error())
			return
		}
		again, err := address.CleanRegistry(clean)
		require.NoError(t, err)
		require.Equal(t, clean, again)
		parsed, err := url.Parse(string(clean.Scheme) + "://" + clean.Host + clean.Path)
		require.NoError(t, err)
		require.Equal(t, url.URL{Scheme: strings.ToLower(string(clean.Scheme)), Host: clean.Host, Path: clean.Path}, *parsed)
		require.Equal(t, "/"+clean.Host+clean.Path, path.Join("/", clean.Host, clean.Path))
	})
}

func FuzzCleanCredentialsSurviveAHeader(f *testing.F) {
	f.Add(" u\n", `[{a: "b" #c `, "")
	f.Add("u", "p\r\n", "")
	f.Add("x", "", "dTpw\nCg==\n")
	f.Add("a:b", "", "u:p")
	f.Fuzz(func(t *testing.T, username, password, auth string) {
		typed := v1alpha1.Registry{Address: at{Host: "r"}, Auth: &v1alpha1.Credentials{Username: username, Password: password, Auth: auth}}
		clean, err := address.CleanRegistry(typed)
		if err != nil || clean.Auth == nil {
			return
		}
		encoded := oci.EncodeLogin(clean.Auth.Username, clean.Auth.Password)
		req := http.Request{Header: http.Header{"Authorization": {"Basic " + encoded}}}
		username, password, _ = req.BasicAuth()
		require.Equal(t, v1alpha1.Credentials{Username: username, Password: password}, *clean.Auth)
		typed.Auth = &v1alpha1.Credentials{Auth: encoded}
		again, err := address.CleanRegistry(typed)
		require.NoError(t, err)
		require.Equal(t, clean, again)
	})
}

func FuzzCleanImageKeepsAValidName(f *testing.F) {
	for _, seed := range []string{"app", "R.Example:5000/a/b:V1", "a:v1@sha256:" + strings.Repeat("0f", 32), "user:hunter2@r.example/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, image string) {
		clean, err := address.CleanImage(image)
		if _, invalid := reference.Parse(image); invalid != nil {
			return
		}
		require.NoError(t, err)
		require.True(t, strings.EqualFold(image, clean), clean)
		require.Equal(t, path.Base(image), path.Base(clean))
		pasted, err := address.CleanImage(" \"docker://" + image + "\"\r\n")
		require.NoError(t, err)
		require.Equal(t, clean, pasted)
	})
}
