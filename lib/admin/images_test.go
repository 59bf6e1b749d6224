package admin_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/usage"
)

func TestStoredName(t *testing.T) {
	names := usage.Names{Former: []v1alpha1.Alias{{Host: "old.test", Path: "/ee"}}}
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for typed, want := range map[string]string{
		"team/app:V1":       "team/app:V1",
		" 'team/app:v1'\r":  "team/app:v1",
		":v1.78.0":          ":v1.78.0",
		digest:              digest,
		"app:v1" + digest:   "app" + digest,
		"OLD.test/ee/app:1": "app:1",
		"old.test/ee:v1":    ":v1",
		"docker://registry.d8-system.svc:5001/system/deckhouse/app" + strings.ToUpper(digest): "app" + digest,
	} {
		got, err := admin.StoredName(typed, names)
		assert.NoError(t, err, typed)
		assert.Equal(t, want, got)
	}
	for _, typed := range []string{"", "app", "registry.d8-system.svc:5001/system/deckhouse/app", "other.test:5000/app:1", "user:hunter2@old.test/ee/app:1"} {
		_, err := admin.StoredName(typed, names)
		if assert.Error(t, err, typed) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestANameThatReadsTwoWaysIsRefused(t *testing.T) {
	const root = "registry.d8-system.svc:5001/system/deckhouse"
	hub := func(path string) usage.Names {
		return usage.Names{Current: []v1alpha1.Alias{{Host: "docker.io", Path: path}}}
	}
	for _, test := range []struct{ path, typed, other string }{
		{"/team", "team/app:v1", "/app:v1"},
		{"/team/app", "team/app:v1", ":v1"},
		{"", "app:v1.2", "/library/app:v1.2"},
	} {
		_, err := admin.StoredName(test.typed, hub(test.path))
		assert.ErrorContains(t, err, `"`+test.typed+`" is ambiguous`)
		for _, stored := range []string{"/" + test.typed, test.other} {
			assert.ErrorContains(t, err, root+stored+" for")
			got, err := admin.StoredName(root+stored, hub(test.path))
			assert.NoError(t, err)
			assert.Equal(t, strings.TrimPrefix(stored, "/"), got)
		}
	}
	for _, test := range []struct{ path, typed, want string }{
		{"/team", "docker.io/team/app:v1", "app:v1"},
		{"/team", "app:v1", "app:v1"},
		{"/library", "app:v1", "app:v1"},
		{"", "team/app:v1", "team/app:v1"},
	} {
		got, err := admin.StoredName(test.typed, hub(test.path))
		assert.NoError(t, err, test.typed)
		assert.Equal(t, test.want, got)
	}
}
