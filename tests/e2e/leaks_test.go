//go:build integration

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
)

// spellings returns a password as it stands, and as it shows inside base64 text at each of the three alignments.
func spellings(password string) []string {
	forms := []string{password}
	for skip := range 3 {
		whole := password[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return forms
}

func holdsPassword(text, password string) bool {
	return slices.ContainsFunc(spellings(password), func(form string) bool { return strings.Contains(text, form) })
}

func TestAPasswordIsFoundInAnyBasicHeader(t *testing.T) {
	for _, user := range []string{"a", "ab", "abc"} {
		header := base64.StdEncoding.EncodeToString([]byte(user + ":correct-horse-battery"))
		require.True(t, holdsPassword(header, "correct-horse-battery"))
		require.False(t, holdsPassword(header, "another-long-password"))
	}
}

// requireNoLeak searches all that is not meant to hold a credential: logs, statuses, events, pods and layouts.
func (s *scene) requireNoLeak(t *testing.T) {
	ctx := t.Context()
	access, err := s.Secret(ctx, platform.StoreAccessSecret)
	require.NoError(t, client.IgnoreNotFound(err))
	for _, key := range []string{platform.AccessReadPasswordKey, platform.AccessPushPasswordKey, platform.AccessSyncPasswordKey} {
		if password := string(access[key]); password != "" && !slices.Contains(s.secrets, password) {
			s.secrets = append(s.secrets, password)
		}
	}

	places := map[string]string{}
	for _, path := range []string{
		moduleAPI + v1alpha1.ResourceNodes, moduleAPI + v1alpha1.ResourceStorages, "/api/v1/events", "/api/v1/configmaps", "/api/v1/pods",
	} {
		places[path] = s.get(ctx, t, path).Raw
	}
	for _, resource := range []string{v1alpha1.ResourceConfigs, v1alpha1.ResourceUpstreams, "moduleconfigs"} {
		places["the status of "+resource] = s.get(ctx, t, moduleAPI+resource).Get("items.#.status").Raw
	}
	logs, err := filepath.Glob(filepath.Join(s.Dir, "*.log"))
	require.NoError(t, err)
	require.NotEmpty(t, logs)
	for _, log := range logs {
		content, err := os.ReadFile(log)
		require.NoError(t, err)
		places[log] = string(content)
	}
	for place, text := range places {
		for _, secret := range s.secrets {
			require.False(t, holdsPassword(text, secret), "%s holds the password %s", place, secret)
		}
		require.False(t, strings.Contains(text, "PRIVATE KEY"), "%s holds a private key", place)
	}
}

// requireSentOnlyItsOwn checks that an upstream has been sent its own password, and no other that the test knows.
func (s *scene) requireSentOnlyItsOwn(t *testing.T, upstream *fixture.Upstream, formerPasswords ...string) {
	t.Helper()
	requests, err := upstream.Requests()
	require.NoError(t, err)
	sent := fmt.Sprint(requests)
	require.True(t, holdsPassword(sent, upstream.Password()))
	for _, secret := range s.secrets {
		if secret != upstream.Password() && !slices.Contains(formerPasswords, secret) {
			require.False(t, holdsPassword(sent, secret), "%s was sent the password %s", upstream.Host, secret)
		}
	}
}
