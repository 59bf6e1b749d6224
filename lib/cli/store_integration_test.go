//go:build integration

package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/cli"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/process"
)

// writeLayout returns a plain OCI layout with one image under the tags.
func writeLayout(t *testing.T, seed string, tags ...string) string {
	dir := t.TempDir()
	for _, tag := range tags {
		image := fixture.Artifact{Content: fixture.MultiPlatform(seed, 256<<10)}
		require.NoError(t, image.WriteLayout(dir, map[string]string{"org.opencontainers.image.ref.name": tag}))
	}
	return dir
}

// requireOnDisks looks at the replicas' own trees, which no peer or upstream can answer for.
func (d *desk) requireOnDisks(t *testing.T, want bool, repository, tag string) {
	t.Helper()
	for _, node := range d.Nodes {
		_, err := os.Stat(filepath.Join(node.HostPath(platform.StorePath), "local_data/docker/registry/v2/repositories",
			platform.InClusterPath, repository, "_manifests/tags", tag, "current/link"))
		require.Equal(t, want, err == nil, "%s:%s on %s: %v", repository, tag, node.Name, err)
	}
}

func (d *desk) bundle(t *testing.T) {
	components := fixture.Components{Images: 6, ImageSize: 200 << 10}
	content, dir := slices.Concat(fixture.Release("v1.78.0", components), fixture.Module("console", "v1.2.3", components)), t.TempDir()
	require.NoError(t, content.WriteMirror(dir))
	require.NoError(t, fixture.SplitTar(filepath.Join(dir, "platform.tar"), 500_000))

	d.expect(t, 0, words("bundle", "push", dir+"/"), "Held by master-0, master-1, master-2", fmt.Sprint("expectedDigests: ", len(content.Digests())))
	d.requireOnDisks(t, true, "", "v1.78.0")
	d.requireOnDisks(t, true, "modules", "console")
	stores, err := d.StoreEndpoints(t.Context())
	require.NoError(t, err)
	require.NoError(t, content.Verify(t.Context(), stores[2].Target()))
	assert.Equal(t, "0", gjson.Get(d.must(t, "bundle", "push", dir, "-o", "json"), "sentBytes").Raw)
	d.must(t, "wait", "--for=replicated")
	assert.Regexp(t, `modules/console:v1.2.3 +\S+ +pushed +3/3`, d.must(t, "images"))
}

func (d *desk) removal(t *testing.T) {
	d.must(t, "bundle", "push", writeLayout(t, "mistake", "oops", "used"), "--repository", "team/app")
	assert.Contains(t, d.must(t, "__complete", "images", "rm", ""), "team/app:oops\n")
	d.addPod(t, "user", d.upstream.Target().Address+"/team/app:used")
	d.run(t, "images", "rm", "team/app:oops", "team/app:used").assertRefused(t, "team/app:used is in use")
	d.run(t, "images", "rm", inCluster("team/app")).assertRefused(t, "neither a tag nor a digest")
	d.run(t, "images", "rm", "team/app:never").assertRefused(t, "does not hold team/app:never")
	d.expect(t, 0, words("images", "in-use"), "storage:\n  source:\n    images:\n    - team/app:used\n")
	assert.Equal(t, "team/app:oops untagged (dry run)\n", d.must(t, "images", "rm", "team/app:oops", "--dry-run"))
	d.requireOnDisks(t, true, "team/app", "oops")

	assert.Equal(t, "team/app:oops untagged\n", d.must(t, "images", "rm", inCluster("team/app:oops")))
	d.requireOnDisks(t, false, "team/app", "oops")
	d.requireOnDisks(t, true, "team/app", "used")
	require.NoError(t, d.Clientset.CoreV1().Pods(metav1.NamespaceDefault).Delete(t.Context(), "user", *metav1.NewDeleteOptions(0)))
	removed := d.expect(t, 0, words("images", "rm", "team/app:used"))
	assert.Equal(t, 3, strings.Count(removed, " deleted\n"), "an index and its two platforms")
	d.requireOnDisks(t, false, "team/app", "used")
	assert.NotContains(t, d.must(t, "images"), "team/app")
}

func (d *desk) collection(t *testing.T) {
	d.run(t, "gc", "--cancel").assertRefused(t, "no collection is under way")
	d.expect(t, 0, words("gc", "--dry-run"), "WOULD FREE", "master-2")
	var operations v1alpha1.RegistryOperationList
	require.NoError(t, d.Client.List(t.Context(), &operations))
	require.Empty(t, operations.Items, "a dry run started an operation")
	// bundle push has said that it is done, so this does not wait for the store to go quiet.
	done := d.run(t, "gc", "--cause=tidy", "-o", "json", "--timeout", process.Patience.String())
	require.Zero(t, done.code, done.stderr)
	assert.NotContains(t, done.stderr, "Pushing")
	ended := decode[overview.Operation](t, done.stdout)
	assert.Equal(t, v1alpha1.OperationSucceeded, ended.Phase)
	assert.Equal(t, "tidy", ended.Cause)
	assert.Len(t, ended.Replicas, len(d.Nodes))
	d.requireOnDisks(t, true, "", "v1.78.0")
}

func (d *desk) publish(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	reader, writer := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- cli.Run(ctx, "dev", words("publish", "--port=0", "--kubeconfig", d.Kubeconfig), genericiooptions.IOStreams{Out: writer, ErrOut: io.Discard})
		_ = writer.Close()
	}()
	address, err := bufio.NewReader(reader).ReadString('\n')
	require.NoError(t, err)
	account, err := d.PushEndpoint(t.Context())
	require.NoError(t, err)
	target := fixture.Target{Address: strings.TrimSpace(address), PlainHTTP: true}
	content := fixture.Module("published", "v1.0.0", fixture.Components{Images: 2, ImageSize: 100 << 10})
	require.ErrorContains(t, content.Upload(t.Context(), target), "401")
	target.Username, target.Password = account.Username, account.Password

	// The address outlasts the leader.
	leader, err := d.Leader(t.Context())
	require.NoError(t, err)
	require.NoError(t, d.Process(leader.Name).Down())
	require.NoError(t, process.Poll(t.Context(), func(ctx context.Context) error { return content.MirrorPush(ctx, target) }))
	require.NoError(t, d.Process(leader.Name).Up())
	interrupt()
	assert.Zero(t, <-code)

	// A pusher such as d8 never says that it is done, so a collection waits, and can be cancelled meanwhile.
	name := strings.TrimSpace(strings.TrimPrefix(d.must(t, "gc", "--wait=false"), "registryoperation.deckhouse.io/"))
	assert.Contains(t, d.run(t, "status").stdout, name)
	assert.Contains(t, d.must(t, "gc", "--cancel", "--timeout", process.Patience.String()), name+": Canceled")
	d.must(t, "wait", "--for=replicated", "--timeout", process.Patience.String())
	d.requireOnDisks(t, true, "modules/published", "v1.0.0")

	child := d.run(t, "publish", "--port=0", "--", "sh", "-c", `echo "$D8_MIRROR_REGISTRY_LOGIN ${#D8_MIRROR_REGISTRY_PASSWORD} $PUSH_ADDRESS"; exit 7`)
	assert.Equal(t, 7, child.code)
	assert.Regexp(t, fmt.Sprintf(`^registry-rw %d 127.0.0.1:\d+/system/deckhouse\n$`, len(account.Password)), child.stdout)
}
