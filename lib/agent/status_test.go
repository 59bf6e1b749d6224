package agent

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/containerd"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

func TestStatus(t *testing.T) {
	cause := errors.New("the cause")
	current, older, another := &savedLayout{UID: "u", Generation: 2}, &savedLayout{UID: "u", Generation: 1}, &savedLayout{UID: "x", Generation: 2}
	for name, c := range map[string]struct {
		facts                  facts
		reconciled, configured bool
		reason                 string
		observed               int64
	}{
		"applied":                 {facts{layout: current}, true, true, "Applied", 2},
		"same layout from disk":   {facts{layout: current, unread: cause}, true, true, "AppliedFromCache", 2},
		"older layout from disk":  {facts{layout: older, unread: cause}, false, true, "AppliedFromCache", 1},
		"a deleted node's layout": {facts{layout: another, unread: cause}, false, true, "AppliedFromCache", 0},
		"nothing to serve":        {facts{unread: cause}, false, true, "APIUnavailable", 0},
		"bad layout":              {facts{layout: older, unusable: cause}, false, true, "InvalidSpec", 1},
		"disk fails":              {facts{layout: current, unwritten: cause}, false, true, "WriteFailed", 2},
		"no config_path":          {facts{layout: current, runtimeProblem: "cure"}, false, false, "HostsFilesUnused", 2},
		"upstream's name taken":   {facts{layout: current, conflicts: []containerd.Conflict{{Host: "up.test"}}}, true, false, "Applied", 2},
		"in-cluster name taken":   {facts{layout: current, conflicts: []containerd.Conflict{{Host: platform.InClusterHost}}}, false, false, "ForeignHostsFile", 2},
	} {
		c.facts.inspected = true
		c.facts.node = &registryNode{ObjectMeta: metav1.ObjectMeta{UID: "u", Generation: 2}}
		status := c.facts.status(v1alpha1.RegistryNodeStatus{}, nil, 0, time.Now())
		assert.Equal(t, c.reconciled, status.Reconciled, name)
		assert.Equal(t, c.reason, status.Conditions[0].Reason, name)
		assert.Equal(t, c.configured, status.Conditions[1].IsTrue(), name)
		assert.Equal(t, c.observed, status.ObservedGeneration, name)
		assert.Equal(t, status, c.facts.status(status, nil, 0, time.Now().Add(time.Hour)), "%s: a steady state must compare equal", name)
	}
}

func TestNothingIsClaimedOfAContainerdThatWasNotInspected(t *testing.T) {
	f := facts{layout: &savedLayout{}, node: &registryNode{}}
	assert.Equal(t, metav1.ConditionUnknown, f.containerdCondition().Status)
	assert.True(t, f.reconciledCondition().IsTrue())
}

func TestABackendIsActiveWhileAnyOfItsSourcesWorks(t *testing.T) {
	replica, failed := upstream.Endpoint{Direct: true}, &upstream.Error{}
	assert.Equal(t, []string{route.Storage, route.Upstream}, activeBackends([]upstream.SourceState{{Endpoint: replica, Failure: failed}, {Endpoint: replica}, {}, {}}))
	assert.Equal(t, []string{route.Upstream}, activeBackends([]upstream.SourceState{{Endpoint: replica, Failure: failed}, {}}))
}
