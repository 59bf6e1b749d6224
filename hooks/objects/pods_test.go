package objects

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/lib/usage"
)

func TestAWorkloadKeepsNoMoreOfAPodThanItsImages(t *testing.T) {
	const pods, size = 20, 256 << 10
	ballast := strings.Repeat("x", size)
	pod := &unstructured.Unstructured{Object: map[string]any{"kind": "Pod", "spec": map[string]any{
		"containers": []any{map[string]any{"image": "app:1", "args": []any{ballast}}},
		"volumes":    []any{map[string]any{"name": ballast, "image": map[string]any{"reference": "data:1"}}},
	}}}
	live := func() int64 {
		var stats runtime.MemStats
		// The second collection empties the pools.
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	var workloads []usage.Workload
	for range pods {
		workloads = append(workloads, ReadWorkload(pod))
	}
	require.Less(t, live()-before, int64(pods*size/4))
	require.Equal(t, []usage.Image{{Name: "app:1"}, {Name: "data:1"}}, workloads[0].Images)
}
