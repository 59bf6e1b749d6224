//go:build bench

package bench_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/loopback"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

const readPassword = "read"

// syncers are real replicas on a real API server, with no controller.
type syncers struct {
	t       *testing.T
	plane   *controlplane.ControlPlane
	program string
	ca      []byte
	subnet  *loopback.Subnet
	// stores has each replica's path, which may be replaced before it starts.
	stores []string
	runs   []*process.Process
}

func newSyncers(t *testing.T, count int) *syncers {
	signer, err := pki.NewAuthority("bench", time.Now(), 24*time.Hour)
	require.NoError(t, err)
	c := &syncers{t: t, program: tools.Path(t, tools.Syncer), plane: controlplane.New(t), ca: []byte(signer.Cert)}
	require.NoError(t, c.plane.ApplyFiles(t.Context(), "../../crds/*registrystorages.yaml"))
	require.NoError(t, c.plane.Apply(t.Context(), fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: d8-system}}
---
apiVersion: v1
kind: Secret
metadata: {name: registry-storage-access, namespace: d8-system}
stringData: {ca.crt: %[1]q, signer.crt: %[1]q, signer.key: %[2]q, read-password: %[3]s, push-password: push, sync-password: sync}
`, signer.Cert, signer.Key, readPassword)))
	c.subnet, err = loopback.Claim()
	require.NoError(t, err)
	t.Cleanup(c.subnet.Release)
	for range count {
		c.stores = append(c.stores, bench.DataDir(t))
	}
	return c
}

// start starts the replicas that are not among the runs.
func (c *syncers) start() {
	for len(c.runs) < len(c.stores) {
		c.startNext()
	}
}

func (c *syncers) startNext() {
	i := byte(len(c.runs))
	name := fmt.Sprint("master-", i)
	run, err := process.Start(process.Spec{Name: name, Dir: c.t.TempDir(), Path: c.program, Args: []string{
		"--node-name=" + name, "--node-ip=" + c.subnet.Host(1+i), "--metrics-address=" + c.subnet.Address(1+i, platform.StoreMetricsPort),
		"--store-path=" + c.stores[i], "--reserve=64Mi", "--kubeconfig=" + c.plane.Kubeconfig,
	}})
	require.NoError(c.t, err)
	c.t.Cleanup(run.Kill)
	c.runs = append(c.runs, run)
}

// restart replaces every replica's process, and returns how long it then took until all were full again.
func (c *syncers) restart() time.Duration {
	stopped := time.Now()
	for _, run := range c.runs {
		run.Stop(time.Minute)
	}
	// syncerStartedAt counts whole seconds, and must tell the new processes from the old.
	time.Sleep(time.Until(stopped.Add(time.Second)))
	started := time.Now()
	c.runs = nil
	c.start()
	c.await(func(entry v1alpha1.ReplicaStatus) bool { return entry.Full && entry.SyncerStartedAt.After(stopped) })
	return time.Since(started)
}

// hosts returns the read listeners.
func (c *syncers) hosts() (hosts []string) {
	for i := range byte(len(c.runs)) {
		hosts = append(hosts, c.subnet.Address(1+i, platform.StoreReadPort))
	}
	return hosts
}

func (c *syncers) servers() (servers []server) {
	for i, host := range c.hosts() {
		servers = append(servers, server{pid: c.runs[i].PID(), target: fixture.Target{
			Address: host + "/" + platform.InClusterPath, Username: platform.ReadAccount, Password: readPassword, Transport: testca.Transport(c.ca),
		}})
	}
	return servers
}

// layout is what an agent needs to pull from the replicas at these addresses.
func (c *syncers) layout(hosts ...string) string {
	var mirrors []string
	endpoint := func(host string) string {
		return fmt.Sprintf(`"host":%q,"path":"/system/deckhouse","ca":%q,"auth":{"username":%q,"password":%q}`, host, c.ca, platform.ReadAccount, readPassword)
	}
	for _, host := range hosts[1:] {
		mirrors = append(mirrors, `{"failover":true,`+endpoint(host)+`}`)
	}
	return `{"cache":true,"backends":[{"name":"Storage",` + endpoint(hosts[0]) + `,"mirrors":[` + strings.Join(mirrors, ",") + `]}]}`
}

func (c *syncers) apply(spec v1alpha1.RegistryStorageSpec) {
	encoded, err := json.Marshal(spec)
	require.NoError(c.t, err)
	require.NoError(c.t, c.plane.Apply(c.t.Context(),
		fmt.Sprintf("apiVersion: deckhouse.io/v1alpha1\nkind: RegistryStorage\nmetadata: {name: registry}\nspec: %s", encoded)))
}

func hasRole(entry v1alpha1.ReplicaStatus) bool {
	return entry.Role == v1alpha1.RoleLeader || entry.Source != ""
}

// await waits until the entry of every running replica is as wanted.
func (c *syncers) await(wanted func(v1alpha1.ReplicaStatus) bool) {
	storages := dynamic.NewForConfigOrDie(c.plane.Admin).Resource(v1alpha1.Resource(v1alpha1.ResourceStorages))
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Minute)
	defer cancel()
	changes, err := storages.Watch(ctx, metav1.ListOptions{})
	require.NoError(c.t, err)
	defer changes.Stop()
	var storage v1alpha1.RegistryStorage
	for change := range changes.ResultChan() {
		object, ok := change.Object.(runtime.Unstructured)
		if !ok {
			break
		}
		storage = v1alpha1.RegistryStorage{}
		require.NoError(c.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.UnstructuredContent(), &storage))
		if met := slices.DeleteFunc(slices.Clone(storage.Status.Replicas), func(r v1alpha1.ReplicaStatus) bool { return !wanted(r) }); len(met) == len(c.runs) {
			return
		}
	}
	c.t.Fatalf("the status is still %+v\n%s", storage.Status, c.runs[0].LogTail())
}
