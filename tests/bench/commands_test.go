//go:build bench

package bench_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/tools"
)

const (
	plugin       = "kubectl registry"
	nearestOther = "kubectl, crane or sha256sum"
)

// shell runs programs as an administrator of one cluster would.
type shell struct {
	home string
	env  []string
}

func newShell(t *testing.T, kubeconfig string) *shell {
	home := t.TempDir()
	return &shell{home, []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig, "PATH=" + os.Getenv("PATH")}}
}

// time enters a command's time into a sample, unless it fails, and returns what it printed.
func (s *shell) time(t *testing.T, sample bench.Sample, name string, argv ...string) string {
	var printed, complaints bytes.Buffer
	command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	command.Env, command.Stdout, command.Stderr = s.env, &printed, &complaints
	began := time.Now()
	if err := command.Run(); assert.NoError(t, err, "%s\n%.2000s\n%.2000s", name, &printed, &complaints) {
		sample[name+": ms"] = milliseconds(time.Since(began))
	}
	return printed.String()
}

// comparison is one of our commands, and the nearest that another program has, if any.
type comparison struct {
	name        string
	ours, other []string
}

func (s *shell) row(t *testing.T, repeats int, comparisons ...comparison) bench.Row {
	program := tools.Path(t, tools.KubectlPlugin)
	return bench.Row{Repeats: repeats, Contenders: []bench.Contender{
		{Name: plugin, Run: func(t *testing.T) bench.Sample {
			sample := bench.Sample{}
			for _, c := range comparisons {
				s.time(t, sample, c.name, slices.Concat([]string{program}, c.ours)...)
			}
			return sample
		}},
		{Name: nearestOther, Run: func(t *testing.T) bench.Sample {
			sample := bench.Sample{}
			for _, c := range comparisons {
				if c.other != nil {
					s.time(t, sample, c.name, c.other...)
				}
			}
			return sample
		}},
	}}
}

// TestCommands runs the plugin against a small local cluster, and again when that has grown.
func TestCommands(t *testing.T) {
	bench.InMemory(t)
	c := local.New(t)
	require.NoError(t, c.Configure(t.Context(), local.Cached(local.RegistryOf(fixture.NewUpstream(t, fixture.UpstreamOptions{})))))
	require.NoError(t, c.AwaitCache(t.Context()))
	s := newShell(t, c.Kubeconfig)
	stores, err := c.StoreEndpoints(t.Context())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.home+"/ca.crt", stores[0].CA, 0o644))
	s.env = append(s.env, "SSL_CERT_FILE="+s.home+"/ca.crt")
	s.time(t, bench.Sample{}, "login", tools.Path(t, tools.Crane), "auth", "login", stores[0].Host, "-u", stores[0].Username, "-p", stores[0].Password)
	grow(t, c, "first", 0, 0, 0)
	s.time(t, bench.Sample{}, "wait", tools.Path(t, tools.KubectlPlugin), "wait", "--timeout=3m")
	// From here on they would only list every pod four times a second.
	c.StopStandIns()

	for _, size := range []struct {
		name                string
		nodes, routes, pods int
		content             fixture.Bundle
	}{
		{"small", 0, 1, 10, fixture.Release(versionOf(0), fixture.Components{Images: 10, ImageSize: 4096})},
		{"large", 1000, 16, 10_000, releasesOf(10, 4096)},
	} {
		t.Run(size.name, func(t *testing.T) {
			grow(t, c, size.name, size.nodes, size.routes, size.pods)
			dir := t.TempDir()
			require.NoError(t, append(size.content, fixture.Artifact{Repository: "spare", Tag: "v1", Content: fixture.Image(size.name, 100)}).WriteMirror(dir))
			t.Run("Changing", func(t *testing.T) { s.changing(t, dir) })
			t.Run("Reading", func(t *testing.T) { s.reading(t, dir, stores[0].Target().Address) })
		})
	}
}

// changing has the commands that find their work done the second time.
func (s *shell) changing(t *testing.T, bundle string) {
	row := s.row(t, 1,
		comparison{name: "bundle push", ours: []string{"bundle", "push", bundle, "--timeout=5m"}},
		comparison{name: "bundle push, again", ours: []string{"bundle", "push", bundle, "--timeout=5m"}},
		comparison{name: "images rm", ours: []string{"images", "rm", "spare:v1"}},
		comparison{name: "gc", ours: []string{"gc", "--timeout=3m"}},
		comparison{name: "migrate-storage", ours: []string{"migrate-storage"}},
	)
	row.Once, row.Contenders = true, row.Contenders[:1]
	bench.Compare(t, row)
}

func (s *shell) reading(t *testing.T, bundle, store string) {
	kubectl, crane, words := tools.Path(t, tools.Kubectl), tools.Path(t, tools.Crane), strings.Fields
	get := func(args string) []string { return append([]string{kubectl, "get"}, words(args)...) }
	bench.Compare(t, s.row(t, 3,
		comparison{"status", words("status"), get("registryconfigs,registrystorages,registrynodes,registryupstreams,registryoperations,nodes,pods -A")},
		comparison{"explain", words("explain --node=master-0 " + platform.InClusterAddress + ":" + versionOf(0)), []string{crane, "manifest", store + ":" + versionOf(0)}},
		comparison{"wait", words("wait --timeout=1m"), get("registryconfigs,registrystorages,registrynodes,nodes")},
		comparison{"wait --for=replicated", words("wait --for=replicated --timeout=1m"), nil},
		comparison{"images", words("images"), []string{crane, "ls", store}},
		comparison{"images missing", words("images missing"), nil},
		comparison{"images in-use", words("images in-use"), get("pods -A -o jsonpath={..image}")},
		comparison{"gc --dry-run", words("gc --dry-run"), nil},
		comparison{"publish", words("publish --port=0 -- true"), nil},
		comparison{"node-config", words("node-config"), get("registrynode master-0 -o yaml")},
		comparison{"bundle inspect", []string{"bundle", "inspect", bundle}, []string{"sha256sum", filepath.Join(bundle, "platform.tar")}},
	))
}
