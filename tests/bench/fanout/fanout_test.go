//go:build bench

package fanout

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/kube"
	"example.com/registry/tests/bench"
)

// idleTime is longer than the period of any hook's timer.
const idleTime = 11 * time.Second

func TestFanOut(t *testing.T) {
	for _, size := range []size{
		{nodes: 100, routes: 256, pods: 2000, agents: true},
		{nodes: 1000, routes: 1, agents: true},
		// A thousand agents would keep a quarter of a million hosts.toml files here.
		{nodes: 1000, routes: 256, pods: 20000},
	} {
		t.Run(fmt.Sprintf("nodes=%d,routes=%d,pods=%d", size.nodes, size.routes, size.pods), func(t *testing.T) {
			bench.InMemory(t)
			c := start(t, size)
			bench.Compare(t, bench.Row{
				Repeats:    3,
				Contenders: []bench.Contender{{Name: "controller", Run: c.throughController}, {Name: "client-go", Run: c.directly(t)}},
				Targets:    []bench.Target{{Figure: "seconds", Peer: "client-go", Factor: 1 / 1.5}},
			})
			c.addNode(t)
			c.churnPods(t)
			idle := c.measure(t, "idle", func() { time.Sleep(idleTime) })
			assert.Empty(t, idle.writes(), "an idle cluster costs no write")
			if size.agents {
				c.measureAgents(t)
			}
			checkMemory(t, "operator", c.operator.PID(), "lib/install/operator.yaml")
			checkMemory(t, "controller", c.controller.PID(), "templates/controller/deployment.yaml")
			c.restartController(t)
		})
	}
}

// editRoute changes one RegistryUpstream, and so every RegistryNode.
func (c *cluster) editRoute(t *testing.T) {
	c.changes++
	c.patchRoute(t, "r0", fmt.Sprintf(`{"path":"/p%d"}`, c.changes))
}

func (c *cluster) patchRoute(t *testing.T, name, upstream string) {
	patch := []byte(`{"spec":{"upstream":` + upstream + `}}`)
	_, err := c.dynamic.Resource(v1alpha1.Resource(v1alpha1.ResourceUpstreams)).Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
}

func (c *cluster) throughController(t *testing.T) bench.Sample {
	var seconds float64
	c.settle(t)
	cost := c.cost(t, func() { seconds = c.untilAllChanged(t, layouts(), 1, func() { c.editRoute(t) }) })
	assert.Equal(t, c.nodes, cost.requests["PATCH registrynodes"], "a change writes each node once")
	return bench.Sample{
		"seconds": seconds, "API server CPU-s": cost.cpu.apiServer, "controller CPU-s": cost.cpu.controller, "operator CPU-s": cost.cpu.operator,
	}
}

// directly makes the same writes from 16 goroutines, with no rate limit.
func (c *cluster) directly(t *testing.T) func(*testing.T) bench.Sample {
	model, err := c.dynamic.Resource(layouts()).Get(t.Context(), "n0", metav1.GetOptions{})
	require.NoError(t, err)
	spec := *objects.Decode[v1alpha1.RegistryNodeSpec](objects.Data{"spec": objects.Encode(model.Object["spec"])}, "spec")
	copies := layouts()
	copies.Group = peerGroup
	bench.Parallel(t, 16, c.nodes, func(i int) error {
		return c.create(t.Context(), copies, fmt.Sprintf(`{"apiVersion":"%s/v1alpha1","kind":"RegistryNode","metadata":{"name":"n%d","ownerReferences":%s},"spec":%s}`,
			peerGroup, i, objects.Encode(model.GetOwnerReferences()), objects.Encode(spec)))
	})
	return func(t *testing.T) bench.Sample {
		c.changes++
		spec.AdditionalRoutes[0].Path = fmt.Sprint("/p", c.changes)
		patch := []byte(objects.Encode([]kube.Operation{kube.Set("/spec", spec)}))
		var seconds float64
		c.settle(t)
		cost := c.cost(t, func() {
			seconds = c.untilAllChanged(t, copies, 1, func() {
				bench.Parallel(t, 16, c.nodes, func(i int) error {
					_, err := c.dynamic.Resource(copies).Patch(t.Context(), fmt.Sprint("n", i), types.JSONPatchType, patch, metav1.PatchOptions{})
					return err
				})
			})
		})
		return bench.Sample{"seconds": seconds, "API server CPU-s": cost.cpu.apiServer}
	}
}

// addNode checks that a node costs one write beside its own.
func (c *cluster) addNode(t *testing.T) {
	cost := c.measure(t, "a new node", func() { c.join(t) })
	assert.Equal(t, counts{"POST nodes": 1, "POST registrynodes": 1}, cost.writes())
}

// churnPods starts 20 pods a second, whose images are in use already.
func (c *cluster) churnPods(t *testing.T) {
	if c.pods == 0 {
		return
	}
	cost := c.measure(t, "100 new pods in 5 s", func() {
		for i := range 100 {
			require.NoError(t, c.createPod(t.Context(), c.pods+i))
			time.Sleep(50 * time.Millisecond)
		}
	})
	assert.Equal(t, counts{"POST pods": 100}, cost.writes())
}

// restartController checks that a new process, which has every object to read, finds nothing to write again.
func (c *cluster) restartController(t *testing.T) {
	c.controller.Kill()
	c.controller = c.startRole(t, "controller", 4288)
	cost := c.measure(t, "a restart of the controller, until a new node has its layout", func() { c.join(t) })
	assert.Zero(t, cost.requests["PATCH registrynodes"])
	checkMemory(t, "restarted controller", c.controller.PID(), "templates/controller/deployment.yaml")
}

// checkMemory compares a process's peak with what its manifest requests.
func checkMemory(t *testing.T, name string, pid int, manifest string) {
	text, err := os.ReadFile(root + manifest)
	require.NoError(t, err)
	found := regexp.MustCompile(`requests: .*memory: (\w+)`).FindSubmatch(text)
	require.NotNil(t, found, "%s requests no memory", manifest)
	requested := resource.MustParse(string(found[1]))
	peak := bench.PeakMB(t, pid)
	fmt.Printf("%s: peak memory %.0f MB, and it requests %s\n", name, peak, found[1])
	assert.LessOrEqual(t, peak*1e6, requested.AsApproximateFloat64(), name)
}
