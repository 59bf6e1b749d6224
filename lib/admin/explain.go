package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/explain"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
	"example.com/registry/lib/route"
	"example.com/registry/lib/trace"
	"example.com/registry/lib/upstream"
)

// maxDiagnosed is how many failing images a status traces.
const maxDiagnosed = 3

// Explain traces an image on a node. With no node it picks one: see explain.ChooseNode.
func (c *Cluster) Explain(ctx context.Context, observed overview.Observed, image explain.Image, node string) (explain.Explanation, error) {
	agent, err := explain.ChooseNode(observed, image, node)
	if err != nil {
		return explain.Explanation{}, err
	}
	seen := explain.Seen{Image: image, Agent: agent}
	if seen.Trace, seen.AgentErr = c.askAgent(ctx, agent.Name, image.Question); seen.AgentErr != nil {
		if seen.Trace, err = c.traceHere(ctx, observed, agent, image.Question); err != nil {
			return explain.Explanation{}, err
		}
	}
	return explain.Of(observed, seen), ctx.Err()
}

// Diagnose fills in the cause of the first few failing pulls.
func (c *Cluster) Diagnose(ctx context.Context, observed overview.Observed, failing []overview.FailingPull) {
	var tracing sync.WaitGroup
	for i := range failing[:min(len(failing), maxDiagnosed)] {
		tracing.Go(func() {
			image, err := explain.ParseImage(failing[i].Image)
			var explanation explain.Explanation
			if err == nil {
				explanation, err = c.Explain(ctx, observed, image, failing[i].Node)
			}
			if failing[i].Cause = explanation.Summary; err != nil {
				failing[i].Cause = "Not traced: " + err.Error()
			}
		})
	}
	tracing.Wait()
}

func (c *Cluster) askAgent(ctx context.Context, node string, question trace.Question) (trace.Trace, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*trace.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+trace.Path+"?"+question.Query(), nil)
	if err != nil {
		return trace.Trace{}, err
	}
	return exchange[trace.Trace](&http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return c.dialPod(ctx, metav1.NamespaceSystem, platform.AgentWorkload, node, platform.AgentMetricsPort)
	}}, request)
}

// traceHere stands in for an agent that cannot be asked. It routes by the node's layout, and asks the replicas
// through the API server. What lies outside the cluster is not asked: its answer to this machine would prove nothing.
func (c *Cluster) traceHere(ctx context.Context, observed overview.Observed, agent v1alpha1.RegistryNode, question trace.Question) (trace.Trace, error) {
	var layout route.Layout
	spec, err := json.Marshal(agent.Spec)
	if err = cmp.Or(err, json.Unmarshal(spec, &layout)); err != nil {
		return trace.Trace{}, err
	}
	table, err := route.Compile(layout, "")
	if err != nil {
		return trace.Trace{}, fmt.Errorf("the layout of %s: %w", agent.Name, err)
	}
	account, accountErr := c.secret(ctx, platform.StoreClientSecret)
	var clients []*upstream.Client
	found := trace.Run(ctx, table, question, func(endpoint upstream.Endpoint) *upstream.Client {
		if !endpoint.Direct || accountErr != nil || observed.Storage == nil {
			return nil
		}
		replicas := observed.Storage.Status.Replicas
		i := slices.IndexFunc(replicas, func(r v1alpha1.ReplicaStatus) bool { return r.Address == endpoint.Host })
		if i < 0 {
			return nil
		}
		endpoint.Username, endpoint.Password = string(account["username"]), string(account["password"])
		client, err := upstream.New(endpoint, upstream.Options{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return c.dialPod(ctx, platform.Namespace, platform.StoreWorkload, replicas[i].Node, platform.StoreReadPort)
		}})
		if err != nil {
			return nil
		}
		clients = append(clients, client)
		return client
	})
	for _, client := range clients {
		client.Close()
	}
	return found, nil
}
