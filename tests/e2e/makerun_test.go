//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local"
	"example.com/registry/tests/process"
	"example.com/registry/tests/tools"
)

// checkout is a copy of the source, so that the test leaves the contributor's own .run alone.
type checkout string

func copySource(t *testing.T) checkout {
	root, err := tools.Root(t.Context())
	require.NoError(t, err)
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	// The space is for scripts that forget to quote.
	dir := filepath.Join(t.TempDir(), "a clone")
	require.NoError(t, os.Mkdir(dir, 0o755))
	args := []string{"-R", "-t", dir}
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' && name != "bin" && name != "dist" {
			args = append(args, filepath.Join(root, name))
		}
	}
	output, err := exec.CommandContext(t.Context(), "cp", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return checkout(dir)
}

func (c checkout) path(name string) string { return filepath.Join(string(c), ".run", name) }

// makeRun starts `make run`. Root gives up its id and its capabilities for it, in a user namespace.
func (c checkout) makeRun(t *testing.T, variables ...string) *process.Process {
	command := slices.Concat([]string{"make", "-C", string(c), "run"}, variables)
	if os.Geteuid() == 0 {
		command = slices.Concat([]string{"unshare", "--map-user=1000", "--map-group=1000"}, command)
	}
	program, err := exec.LookPath(command[0])
	require.NoError(t, err)
	run, err := process.Start(process.Spec{Name: "make", Dir: t.TempDir(), Path: program, Args: command[1:], Env: append(os.Environ(), "MAKEFLAGS=")})
	require.NoError(t, err)
	t.Cleanup(func() {
		run.Stop(process.Patience)
		if t.Failed() {
			t.Log(run.LogTail())
			local.ShowLogs(t, c.path(""))
		}
	})
	return run
}

func (c checkout) awaitEnv(t *testing.T, run *process.Process) {
	t.Helper()
	// No deadline but the test's own: on a cold cache this includes a whole build.
	for !strings.Contains(run.LogTail(), "Ready.") {
		select {
		case <-run.Exited():
			require.FailNow(t, "make run ended", run.LogTail())
		case <-time.After(100 * time.Millisecond):
		}
	}
	require.FileExists(t, c.path("env"))
}

// shell runs a script after `source .run/env`.
func (c checkout) shell(t require.TestingT, script string) string {
	cmd := exec.Command("bash", "-euc", "source .run/env\n"+script)
	cmd.Dir, cmd.Env = string(c), []string{"PATH=/usr/bin:/bin", "HOME=" + c.path("home")}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (c checkout) pid(t require.TestingT, name string) int {
	text, err := os.ReadFile(c.path(name + ".pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return pid
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// requireCleanExit calls stop, and checks that no process and no stale .run/env is left.
func (c checkout) requireCleanExit(t *testing.T, run *process.Process, stop func()) {
	files, err := filepath.Glob(c.path("*.pid"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	var pids []int
	for _, file := range files {
		pids = append(pids, c.pid(t, strings.TrimSuffix(filepath.Base(file), ".pid")))
	}
	stop()
	<-run.Exited()
	require.Contains(t, run.LogTail(), "Stopped.")
	require.False(t, slices.ContainsFunc(pids, alive))
	require.NoFileExists(t, c.path("env"))
}

func TestMakeRun(t *testing.T) {
	t.Parallel()
	_, err := tools.FindDebian(t.Context(), "curl", "curl")
	require.NoError(t, err)
	// Fetched here, as the user whom the caches belong to.
	tools.Path(t, tools.Kubectl)
	c := copySource(t)
	t.Run("with the sample upstream", c.runWithSample)
	t.Run("with UPSTREAM", c.runWithOwnUpstream)
}

func (c checkout) runWithSample(t *testing.T) {
	run := c.makeRun(t)
	c.awaitEnv(t, run)
	require.Contains(t, run.LogTail(), "Pulled registry.d8-system.svc:5001/system/deckhouse/hello:latest")
	for _, name := range []string{"etcd", "apiserver", "operator", "controller", "agent", "master-0", "master-1", "master-2"} {
		require.True(t, alive(c.pid(t, name)), name)
		require.FileExists(t, c.path(name+".log"))
	}
	require.NotEmpty(t, c.shell(t, `find .run/master-?/store -path '*/system/deckhouse/hello/_manifests'`), "the sample pull must pass through the cache")
	require.Equal(t, "200 200 200 200 202", c.shell(t, `
		kubectl get moduleconfig,registryconfig,registrystorage,registrynode > /dev/null
		kubectl registry --help > /dev/null
		status() { curl -sS -o /dev/null -w '%{http_code} ' "$@"; }
		status --cacert "$AGENT_CA" "$AGENT_URL/v2/system/deckhouse/hello/tags/list"
		for url in $STORE_URLS; do status --cacert "$STORE_CA" -u "$STORE_USER:$STORE_PASSWORD" "$url/v2/"; done
		status --cacert "$PUSH_CA" -u "$PUSH_USER:$PUSH_PASSWORD" -X POST "$PUSH_URL/v2/system/deckhouse/mine/blobs/uploads/"`))

	second := c.makeRun(t)
	require.NotZero(t, second.ExitCode())
	require.Contains(t, second.LogTail(), "another make run")

	// By the time the agent is back, the replica that was killed before it would have been too.
	agent, replica := c.pid(t, "agent"), c.pid(t, "master-1")
	c.shell(t, `touch .run/master-1.down; kill -9 "$(cat .run/master-1.pid)" "$(cat .run/agent.pid)"`)
	const readiness = `kubectl get pods -n d8-system -l app=registry-storage --field-selector spec.nodeName=master-1 -o jsonpath='{..containerStatuses[0].ready}'`
	eventually(t, func(t *assert.CollectT) {
		require.NotEqual(t, agent, c.pid(t, "agent"))
		c.shell(t, `curl -fsS --cacert "$AGENT_CA" "$AGENT_URL/v2/system/deckhouse/hello/tags/list"`)
		require.Equal(t, "false", c.shell(t, readiness))
	})
	require.Equal(t, replica, c.pid(t, "master-1"))
	require.NoError(t, os.Remove(c.path("master-1.down")))
	eventually(t, func(t *assert.CollectT) { require.Equal(t, "true", c.shell(t, readiness)) })

	// A new reserve is a new pod template, so the controller must replace every replica.
	replicas := map[string]int{"master-0": c.pid(t, "master-0"), "master-1": c.pid(t, "master-1"), "master-2": c.pid(t, "master-2")}
	c.shell(t, `kubectl patch moduleconfig registry --type merge -p '{"spec": {"settings": {"storage": {"reserve": "32Mi"}}}}'`)
	eventually(t, func(t *assert.CollectT) {
		for name, former := range replicas {
			require.NotEqual(t, former, c.pid(t, name))
		}
		require.Equal(t, "3 3", c.shell(t, `kubectl get statefulset -n d8-system registry-storage -o jsonpath='{.status.updatedReplicas} {.status.readyReplicas}'`))
	})

	c.requireCleanExit(t, run, func() { require.NoError(t, syscall.Kill(-run.PID(), syscall.SIGINT)) })
}

func (c checkout) runWithOwnUpstream(t *testing.T) {
	mistyped := c.makeRun(t, "UPSTREAM=registry.test/path")
	require.NotZero(t, mistyped.ExitCode())
	require.Contains(t, mistyped.LogTail(), "UPSTREAM must look like")

	upstream := fixture.NewUpstream(t, fixture.UpstreamOptions{Path: "/team", PlainHTTP: true, Authentication: fixture.Anonymous})
	image := fixture.Artifact{Repository: "app", Tag: "1", Content: fixture.Image("app", 1000)}
	require.NoError(t, fixture.Bundle{image}.Upload(t.Context(), upstream.Target()))
	require.NoError(t, os.MkdirAll(c.path(""), 0o755))
	require.NoError(t, os.WriteFile(c.path("agent.down"), nil, 0o644), "a fresh start must forget this")

	run := c.makeRun(t, "UPSTREAM=http://"+upstream.Host+upstream.Path)
	c.awaitEnv(t, run)
	require.NotContains(t, run.LogTail(), "Pulled")
	require.NotContains(t, c.shell(t, "kubectl get crd -o name"), "deckhousereleases")
	require.Contains(t, c.shell(t, `curl -fsSI --cacert "$AGENT_CA" "$AGENT_URL/v2/system/deckhouse/app/manifests/1"`), image.Digest().String())
	c.requireCleanExit(t, run, func() { run.Signal(syscall.SIGTERM) })
}
