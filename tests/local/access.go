package local

import (
	"context"
	"net"
	"os"
	"strconv"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/fixture"
	"example.com/registry/tests/local/kubelet"
	"example.com/registry/tests/testca"
)

// agentCAPath is where a node keeps its agent's CA.
const agentCAPath = "/etc/kubernetes/registry-agent/pki/ca.crt"

// Endpoint is an HTTPS registry of the cluster, and what a client needs to use it.
type Endpoint struct {
	// Host is address:port.
	Host               string
	CA                 []byte
	Username, Password string
}

// URL returns the endpoint's base URL.
func (e Endpoint) URL() string { return "https://" + e.Host }

// Target returns the primary image set at the endpoint.
func (e Endpoint) Target() fixture.Target {
	return fixture.Target{Address: e.Host + "/" + platform.InClusterPath, Username: e.Username, Password: e.Password, Transport: testca.Transport(e.CA)}
}

// AgentEndpoint returns the agent, once it has been installed.
func (c *Cluster) AgentEndpoint() (Endpoint, error) {
	ca, err := os.ReadFile(c.AgentNode().HostPath(agentCAPath))
	return Endpoint{Host: hostOf(c.AgentNode(), platform.AgentPort), CA: ca}, err
}

// StoreEndpoints returns the replicas' read listeners, in the order of Nodes.
func (c *Cluster) StoreEndpoints(ctx context.Context) ([]Endpoint, error) {
	secret, err := c.Secret(ctx, platform.StoreClientSecret)
	if err != nil {
		return nil, err
	}
	var stores []Endpoint
	for _, node := range c.Nodes {
		stores = append(stores, accountAt(hostOf(node, platform.StoreReadPort), secret[platform.AccessTrustKey], secret))
	}
	return stores, nil
}

// PushEndpoint returns the published address as a pusher outside the cluster sees it.
func (c *Cluster) PushEndpoint(ctx context.Context) (Endpoint, error) {
	secret, err := c.Secret(ctx, platform.PushSecret)
	return accountAt(c.ingress.address, c.ingress.ca, secret), err
}

func accountAt(host string, ca []byte, secret map[string][]byte) Endpoint {
	return Endpoint{Host: host, CA: ca, Username: string(secret["username"]), Password: string(secret["password"])}
}

func hostOf(node *kubelet.Kubelet, port int) string {
	return net.JoinHostPort(node.Address, strconv.Itoa(port))
}
