package control

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/registry/hooks/hook"
	"example.com/registry/hooks/objects"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/gate"
)

// foreignConfigLabel is how Deckhouse marks a node whose containerd has registry settings of somebody else's.
const foreignConfigLabel = "node.deckhouse.io/containerd-config-registry"

// agentReport is what the alerts need of a RegistryNode.
type agentReport struct {
	Node                          string
	Reconciled, FromDisk, Foreign bool
	StaleBytes                    int64
}

func readAgentReport(object *unstructured.Unstructured) agentReport {
	status := hook.Field(object, "status")
	return agentReport{
		Node:       object.GetName(),
		Reconciled: objects.ServesLatest(object),
		FromDisk:   status.Get(`conditions.#(type=="Reconciled").reason`).String() == v1alpha1.ReasonAppliedFromCache,
		Foreign:    status.Get(`conditions.#(type=="ContainerdConfigured").status`).String() == "False",
		StaleBytes: status.Get("staleStorageDataBytes").Int(),
	}
}

// metricsHook exports the statuses. It runs on a timer, so that a thousand agents reporting cost one run.
func metricsHook() hook.Hook {
	config := configs()
	agents := hook.Bind("agents", objects.Resource(v1alpha1.KindNode), readAgentReport).Quiet()
	verdicts := hook.Bind("upstreams", objects.Resource(v1alpha1.KindUpstream), func(object *unstructured.Unstructured) string {
		return hook.Field(object, "status", "conditions").Get(`#(type=="Accepted").reason`).String()
	}).Quiet()
	return hook.Hook{
		Name:    "metrics",
		Queue:   "metrics",
		Sources: append(clusterSources(), config.Source, storages().Source, agents.Source, verdicts.Source),
		Every:   10 * time.Second,
		Run: func(_ context.Context, in *hook.Input) error {
			current, _ := config.One(in)
			holds := func(conditionType string) float64 {
				return hook.Flag(v1alpha1.FindCondition(current.Status.Conditions, conditionType).Status != "False")
			}
			in.Gauge("managed", hook.Flag(current.Spec.Mode == v1alpha1.ModeManaged))
			in.Gauge("config_valid", holds(v1alpha1.ConditionValid))
			in.Gauge("upstream_valid", holds(v1alpha1.ConditionUpstreamValid))

			rejected := map[string]float64{}
			for _, reason := range verdicts.All(in) {
				rejected[reason]++
			}
			for _, reason := range []string{v1alpha1.ReasonMatchConflict, v1alpha1.ReasonShadowsPrimary, v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonLimitExceeded, v1alpha1.ReasonProbeFailed} {
				in.Gauge("upstreams_rejected", rejected[reason], "reason", reason)
			}
			exportNodes(in, agents.All(in))
			if storage, found := storages().One(in); found {
				exportStorage(in, storage)
			}
			return nil
		},
	}
}

func exportNodes(in *hook.Input, agents []agentReport) {
	foreign := map[string]bool{}
	for _, node := range objects.Nodes().All(in) {
		foreign[node.Name] = node.Labels[foreignConfigLabel] == "custom"
	}
	for _, agent := range agents {
		in.Gauge("node_reconciled", hook.Flag(agent.Reconciled), "node", agent.Node)
		in.Gauge("node_layout_from_disk", hook.Flag(agent.FromDisk), "node", agent.Node)
		in.Gauge("node_foreign_registry_config", hook.Flag(agent.Foreign || foreign[agent.Node]), "node", agent.Node)
		in.Gauge("storage_stale_data_bytes", float64(agent.StaleBytes), "node", agent.Node)
	}
}

func exportStorage(in *hook.Input, storage v1alpha1.RegistryStorage) {
	view := gate.View{Spec: storage.Spec, Pods: cluster(in).GatePods()}
	in.Gauge("storage_enabled", 1)
	in.Gauge("storage_authoritative", hook.Flag(storage.Status.Authoritative))
	in.Gauge("air_gap_transition_held", hook.Flag(storage.Spec.AirGapRequested && storage.Spec.Upstream != nil))
	for _, replica := range storage.Status.Replicas {
		gauge := func(name string, value float64) { in.Gauge(name, value, "node", replica.Node) }
		// A plain cache has no set to be short of.
		gauge("storage_replica_full", hook.Flag(view.Full(replica) || !view.HasSet()))
		gauge("storage_leader", hook.Flag(replica.Node == storage.Status.Leader && view.Fresh(replica)))
		gauge("storage_single_copy_images", float64(replica.SingleCopyImages))
		collected := int64(0)
		if replica.CollectedAt != nil {
			collected = replica.CollectedAt.Unix()
		}
		gauge("storage_last_collection_timestamp_seconds", float64(collected))
		if replica.SyncerStartedAt != nil {
			gauge("storage_started_timestamp_seconds", float64(replica.SyncerStartedAt.Unix()))
		}
		if store := replica.Store; store != nil {
			in.Gauge("store_writable", hook.Flag(store.Writable), "node", replica.Node, "reason", string(store.Reason))
			gauge("store_used_bytes", float64(store.UsedBytes))
			gauge("store_budget_bytes", float64(store.BudgetBytes))
		}
	}
}
