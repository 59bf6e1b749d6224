package syncer

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/store"
)

func newAccess(t *testing.T, name string) access {
	signer, err := pki.NewAuthority(name, time.Now(), 365*24*time.Hour)
	require.NoError(t, err)
	return access{Trust: signer.Cert, Signer: signer, ReadPassword: "read-" + name, PushPassword: "push-" + name, SyncPassword: "sync-" + name}
}

func TestFlags(t *testing.T) {
	options, err := ParseFlags([]string{"--node-name=m", "--node-ip=fd00::1", "--store-path=/s", "--reserve=10Gi", "--reserve=1Mi"})
	require.NoError(t, err)
	assert.EqualValues(t, 1<<20, *options.Reserve)
	assert.Equal(t, "/s/syncer", options.StateDir)
	assert.Equal(t, "[fd00::1]:4281", (&Syncer{options: options}).address(platform.StoreReadPort))

	for cause, args := range map[string][]string{
		"--node-name": {"--node-ip=192.0.2.1"},
		"--node-ip":   {"--node-name=m", "--node-ip=0.0.0.0"},
		"above zero":  {"--node-name=m", "--node-ip=192.0.2.1", "--write-protection=-1h"},
		"--reserve":   {"--node-name=m", "--node-ip=192.0.2.1", "--reserve=-1Gi"},
		"unexpected":  {"serve"},
	} {
		_, err := ParseFlags(args)
		assert.ErrorContains(t, err, cause)
	}
}

func TestCertificateIsKeptUntilDue(t *testing.T) {
	a, options, now := newAccess(t, "first"), Options{NodeIP: netip.MustParseAddr("192.0.2.1")}, time.Now()
	first, err := identity{}.renewed(a, options, now)
	require.NoError(t, err)
	for _, host := range []string{"192.0.2.1", platform.ServiceName, "registry-push.d8-system.svc"} {
		assert.NoError(t, first.certificate.Leaf.VerifyHostname(host))
	}

	a.Trust += newAccess(t, "next").Trust
	same, err := first.renewed(a, options, now.Add(59*24*time.Hour))
	require.NoError(t, err)
	assert.Same(t, first.certificate, same.certificate)

	later := now.Add(61 * 24 * time.Hour)
	assert.True(t, first.due(later))
	renewed, err := first.renewed(a, options, later)
	require.NoError(t, err)
	assert.True(t, renewed.certificate.Leaf.NotAfter.After(first.certificate.Leaf.NotAfter))
	assert.False(t, renewed.due(later))
	assert.True(t, renewed.due(now), "the clock was set back")
}

func TestConfigurationKeepsOnlyTheKeysThatItNames(t *testing.T) {
	naming := func(key string) v1alpha1.RegistryStorageSpec {
		endpoint := v1alpha1.Endpoint{Auth: &v1alpha1.AuthRef{SecretRef: &v1alpha1.SecretKeyRef{Key: key}}}
		return v1alpha1.RegistryStorageSpec{Upstream: &v1alpha1.MirroredEndpoint{Endpoint: endpoint}}
	}
	config, err := configuration{}.withSpec(naming("a"), map[string][]byte{"a": []byte("1"), "route": []byte("2")})
	require.NoError(t, err)
	config, err = config.withSpec(naming("a"), nil)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1"}, config.Credentials)
	held, err := config.withSpec(naming("b"), nil)
	require.ErrorContains(t, err, "no key b")
	assert.Equal(t, config, held)

	directory := t.TempDir()
	require.NoError(t, config.save(directory))
	loaded, err := loadConfiguration(directory)
	require.NoError(t, err)
	assert.Equal(t, config, loaded)
	file, err := os.Stat(filepath.Join(directory, configurationFile))
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, file.Mode().Perm())

	require.NoError(t, os.WriteFile(filepath.Join(directory, configurationFile), []byte(`{"format": 2}`), 0o600))
	_, err = loadConfiguration(directory)
	assert.ErrorContains(t, err, "format 2")
}

func TestHealthError(t *testing.T) {
	start, full := time.Now(), &store.Refusal{Reason: store.BudgetExhausted, Message: "123456 bytes"}
	var h health
	h.refusal = h.refusal.after(full, start).after(full, start.Add(time.Minute))
	assert.Empty(t, h.problem(start.Add(119*time.Second)))
	assert.Contains(t, h.problem(start.Add(2*time.Minute)), "BudgetExhausted")
	assert.NotContains(t, h.problem(start.Add(2*time.Minute)), "123456")
	h.refusal = h.refusal.after(nil, start).after(full, start.Add(4*time.Minute))
	h.silence = h.silence.after(errors.New("refused"), start)
	assert.Empty(t, h.problem(start.Add(299*time.Second)))
	assert.Contains(t, h.problem(start.Add(5*time.Minute)), "not answered")
}

func TestStoreFiguresAreRounded(t *testing.T) {
	usage := store.Usage{Used: 1, Free: 2*sizeStep - 1, Capacity: 3*sizeStep + 1, Budget: 7, Reserve: 9, Refusal: &store.Refusal{Reason: store.ReserveExhausted}}
	assert.Equal(t, &v1alpha1.StoreStatus{
		Reason: v1alpha1.ReserveExhausted, UsedBytes: sizeStep, FilesystemFreeBytes: sizeStep, FilesystemCapacityBytes: 3 * sizeStep, BudgetBytes: 7, ReserveBytes: 9,
	}, storeStatus(usage))
}

func TestWorthWriting(t *testing.T) {
	type entry = v1alpha1.ReplicaStatus
	stored := entry{Node: "a", Store: &v1alpha1.StoreStatus{Writable: true, FilesystemCapacityBytes: 100 << 30, FilesystemFreeBytes: 50 << 30}}
	for name, tc := range map[string]struct {
		change        func(*entry)
		atOnce, later bool
	}{
		"nothing":              {change: func(*entry) {}},
		"a neighbour's writes": {change: func(e *entry) { e.Store.FilesystemFreeBytes -= 1 << 29 }},
		"much less free space": {change: func(e *entry) { e.Store.FilesystemFreeBytes -= 2 << 30 }, later: true},
		"progress":             {change: func(e *entry) { e.VerifiedDigests++; e.Store.UsedBytes += sizeStep }, later: true},
		"full":                 {change: func(e *entry) { e.Full = true }, atOnce: true, later: true},
		"writes refused":       {change: func(e *entry) { e.Store.Writable = false }, atOnce: true, later: true},
	} {
		next := *stored.DeepCopy()
		tc.change(&next)
		assert.Equal(t, tc.atOnce, worthWriting(&stored, next, reportInterval), name)
		assert.Equal(t, tc.later, worthWriting(&stored, next, progressInterval), name)
	}
	assert.True(t, worthWriting(nil, stored, 0))
}

func TestPlan(t *testing.T) {
	plan := planOf(v1alpha1.RegistryStorageSpec{
		Set:         v1alpha1.ReleaseSet{Platform: "v2.0.0", PreviousPlatform: "v1.0.0", Modules: []v1alpha1.ModuleVersion{{Name: "m", Version: "v3.0.0", Source: "other"}}},
		Source:      &v1alpha1.Source{Images: []string{"app:v1", "Not a name"}},
		ImagesInUse: []string{"app:v2", "???"},
	})
	var releases []string
	for _, release := range plan.Releases {
		releases = append(releases, release.Image.String())
	}
	assert.Equal(t, []string{":v2.0.0", ":v1.0.0", "module-sources/other/m:v3.0.0"}, releases)
	assert.Equal(t, []string{"module-sources/other", "modules"}, plan.Catalogues)
	assert.ErrorContains(t, plan.Invalid, `source.images: image "Not a name"`)
	assert.Len(t, plan.InUse, 1)
	assert.False(t, plan.Undeclared)
}

func TestClientsFollowTheConfiguration(t *testing.T) {
	a, self := newAccess(t, "module"), netip.MustParseAddr("192.0.2.1")
	with := func(ca string) configuration {
		endpoint := v1alpha1.Endpoint{Address: v1alpha1.Address{Host: "upstream.test", CA: ca}}
		return configuration{Access: a, Peers: map[string]string{"b": "192.0.2.2:4281"}, Spec: &v1alpha1.RegistryStorageSpec{
			Upstream: &v1alpha1.MirroredEndpoint{Endpoint: endpoint}, ModuleSources: []v1alpha1.ModuleSource{{Name: "vendor", Endpoint: endpoint}},
		}}
	}
	first, err := clients{}.rebuilt(with(newAccess(t, "private").Trust), self)
	require.NoError(t, err)
	assert.False(t, first.upstream[0].Endpoint().Direct, "the upstream is reached through the proxy")
	assert.True(t, first.held["b"].Endpoint().Direct && first.forwarded["b"].Endpoint().Direct, "peers are not")

	second, err := first.rebuilt(with(""), self)
	require.NoError(t, err)
	assert.Empty(t, second.upstream[0].Endpoint().CA)
	assert.Same(t, first.held["b"], second.held["b"])

	_, err = second.rebuilt(with("no certificate"), self)
	assert.Error(t, err)

	airGap := with("")
	airGap.Spec.Upstream = nil
	third, err := second.rebuilt(airGap, self)
	require.NoError(t, err)
	for key := range third.all {
		assert.True(t, key.endpoint.Direct, "%s is outside the cluster", key.endpoint)
	}
}
