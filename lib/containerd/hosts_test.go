package containerd

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
)

const (
	storage = `{"name":"Storage","host":"10.0.0.9:4281","path":"/system/deckhouse","ca":"STORE","auth":{"username":"ro","password":"pw"},"mirrors":[
		{"host":"10.0.0.1:4281","path":"/system/deckhouse","ca":"STORE","failover":true},{"host":"old.test:5000","path":"/d8"}]}`
	cached = `{"backends":[` + storage + `,{"name":"Upstream","host":"up.test:5000","path":"/ee","ca":"UP","auth":{"username":"u","password":"licence"}}],
		"additionalRoutes":[{"match":"vendor.test","host":"a.test"}]}`
	direct = `{"backends":[{"name":"Upstream","host":"up.test:5000","scheme":"HTTP"}]}`
)

func withAgent(dir string) Options {
	return Options{Dir: dir, Agent: "127.0.0.1:5001", AgentCA: "AGENT"}
}

func render(t *testing.T, spec string, options Options) []HostDir {
	t.Helper()
	layout, err := route.Resolve([]byte(spec), nil)
	require.NoError(t, err)
	table, err := route.Compile(layout, "")
	require.NoError(t, err)
	dirs, err := Render(table, options)
	require.NoError(t, err)
	return dirs
}

func contents(dirs []HostDir) map[string]string {
	files := map[string]string{}
	for _, dir := range dirs {
		for _, file := range dir.Files {
			files[file.Path] = string(file.Data)
		}
	}
	return files
}

func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	}))
	return files
}

func put(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func TestTheUpstreamsNameGoesToTheAgentThenTheReplicasThenItself(t *testing.T) {
	files := contents(render(t, cached, withAgent("/d")))
	assert.Equal(t, banner+strings.ReplaceAll(`server = 'https://up.test:5000'
capabilities = ['pull', 'resolve', 'push']
CA

[host.'https://127.0.0.1:5001']
capabilities = ['pull', 'resolve']
CA

[host.'https://10.0.0.9:4281']
capabilities = ['pull', 'resolve']
CA

[host.'https://10.0.0.9:4281'.header]
Authorization = 'Basic cm86cHc='

[host.'https://10.0.0.1:4281']
capabilities = ['pull', 'resolve']
CA
`, "CA", "ca = ['/d/up.test:5000/deckhouse-registry-ca.pem']"), files["/d/up.test:5000/hosts.toml"])
	assert.Equal(t, "AGENT\nSTORE\nUP\n", files["/d/up.test:5000/"+CAFile])
}

func TestOnlyASourceIsLeftAsTheServer(t *testing.T) {
	options := withAgent("/d")
	options.Default = true
	dirs := render(t, cached, options)
	var names []string
	for _, dir := range dirs {
		names = append(names, dir.Name)
	}
	assert.Equal(t, []string{"_default", "old.test:5000", platform.InClusterHost, "up.test:5000", "vendor.test", "vendor.test:443"}, names)
	files := contents(dirs)
	for _, host := range []string{"old.test:5000", platform.InClusterHost, "vendor.test"} {
		assert.Contains(t, files["/d/"+host+"/hosts.toml"], "server = 'https://127.0.0.1:5001'")
	}
	assert.NotContains(t, files["/d/vendor.test/hosts.toml"], "4281")
	assert.NotContains(t, files["/d/_default/hosts.toml"], "server")
	assert.Contains(t, contents(render(t, direct, options))["/d/up.test:5000/hosts.toml"], "server = 'http://up.test:5000'")
}

func TestANodeWithoutAnAgentGetsFilesThatTheAgentTakesOver(t *testing.T) {
	dir := t.TempDir()
	assert.Empty(t, render(t, direct, Options{Dir: dir}))
	for path, text := range contents(render(t, cached, Options{Dir: dir})) {
		assert.NotContains(t, text, "127.0.0.1")
		put(t, path, text)
	}
	wanted := render(t, direct, withAgent(dir))
	conflicts, err := Sync(dir, wanted)
	require.NoError(t, err)
	assert.Empty(t, conflicts)
	assert.Equal(t, contents(wanted), tree(t, dir))
	info, err := os.Stat(filepath.Join(dir, platform.InClusterHost, HostsFile))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
}

func TestSyncLeavesOthersFilesAloneAndReportsThem(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	put(t, dir+"/up.test:5000/hosts.toml", "server = 'https://mine.test'")
	put(t, dir+"/vendor.test/ca.crt", "mine")
	put(t, dir+"/old.test_5000_/hosts.toml", "")
	put(t, dir+"/unrelated.test/hosts.toml", "")
	put(t, dir+"/"+platform.InClusterHost+"/notes.txt", "mine")
	require.NoError(t, os.Symlink(elsewhere, dir+"/vendor.test:443"))
	before := tree(t, dir)

	conflicts, err := Sync(dir, render(t, cached, withAgent(dir)))
	require.NoError(t, err)
	assert.Equal(t, []Conflict{
		{"old.test:5000", dir + "/old.test_5000_"}, {"up.test:5000", dir + "/up.test:5000"},
		{"vendor.test", dir + "/vendor.test"}, {"vendor.test:443", dir + "/vendor.test:443"},
	}, conflicts)
	assert.Len(t, tree(t, dir), len(before)+2)
	assert.Empty(t, tree(t, elsewhere))

	_, err = Sync(dir, nil)
	require.NoError(t, err)
	assert.Equal(t, before, tree(t, dir))
}

func TestSyncRepairsWhatIsDamagedAndTouchesNothingElse(t *testing.T) {
	dir := t.TempDir()
	wanted := render(t, cached, withAgent(dir))
	_, err := Sync(dir, wanted)
	require.NoError(t, err)
	sound, err := os.Stat(dir + "/vendor.test/hosts.toml")
	require.NoError(t, err)
	require.NoError(t, os.Truncate(dir+"/up.test:5000/hosts.toml", 0))
	require.NoError(t, os.Truncate(dir+"/old.test:5000/hosts.toml", 100))
	put(t, dir+"/"+stagingDir+"/hosts.toml", "left by a crash")

	conflicts, err := Sync(dir, wanted)
	require.NoError(t, err)
	assert.Empty(t, conflicts)
	assert.Equal(t, contents(wanted), tree(t, dir))
	after, err := os.Stat(dir + "/vendor.test/hosts.toml")
	require.NoError(t, err)
	assert.True(t, os.SameFile(sound, after))
}

func TestSyncPlatformTakesOverWhatThePlatformRecorded(t *testing.T) {
	root := t.TempDir()
	dir := root + "/registry.d"
	put(t, root+"/outside/file", "mine")
	put(t, dir+"/mine.test/hosts.toml", "mine")
	want := tree(t, root)
	put(t, dir+"/"+PlatformStateFile, `["registry.d8-system.svc:5001","stale.test","_default","../outside",""]`)
	for _, name := range []string{platform.InClusterHost, "stale.test", DefaultHost} {
		put(t, dir+"/"+name+"/hosts.toml", "the platform's")
		put(t, dir+"/"+name+"/ca.crt", "the platform's")
	}
	options := withAgent(dir)
	options.Default = true
	wanted := render(t, direct, options)

	conflicts, err := SyncPlatform(dir, wanted)
	require.NoError(t, err)
	assert.Empty(t, conflicts)
	maps.Copy(want, contents(wanted))
	want[dir+"/"+PlatformStateFile] = `["_default"]`
	assert.Equal(t, want, tree(t, root))
}
