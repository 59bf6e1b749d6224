package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"example.com/registry/lib/bundle"
	"example.com/registry/tests/fixture"
)

func TestInspectNeedsNoCluster(t *testing.T) {
	content, dir := fixture.Release("v1.78.0", fixture.Components{Images: 2, ImageSize: 100}), t.TempDir()
	require.NoError(t, content.WriteMirror(dir))
	absent, platform := filepath.Join(dir, "absent"), filepath.Join(dir, "platform.tar")

	done := run(t, absent, "", "bundle", "inspect", dir)
	require.Zero(t, done.code, done.stderr)
	assert.Regexp(t, `release-channel +1 +stable, v1.78.0\n`, done.stdout)
	assert.Contains(t, done.stdout, fmt.Sprintf("\nexpectedDigests: %d\n", len(content.Digests())))
	for _, format := range []string{"json", "YAML"} {
		var summary bundle.Summary
		require.NoError(t, yaml.UnmarshalStrict([]byte(run(t, absent, "", "bundle", "inspect", dir, "-o", format).stdout), &summary))
		assert.Equal(t, len(content.Digests()), summary.ExpectedDigests)
	}

	require.NoError(t, os.Truncate(platform, 3000))
	for _, command := range []string{"inspect", "push"} {
		run(t, absent, "", "bundle", command, dir).assertRefused(t, "the bundle is truncated")
	}
}
