//go:build bench

package bench_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"example.com/registry/lib/nodepki"
	"example.com/registry/tests/agenttest"
	"example.com/registry/tests/bench"
	"example.com/registry/tests/controlplane"
	"example.com/registry/tests/faulty"
	"example.com/registry/tests/process"
	"example.com/registry/tests/testca"
	"example.com/registry/tests/tools"
)

// hop is a process between a node's runtime and its sources.
type hop struct {
	*agenttest.Node
	pid    int
	client *http.Client
}

func startHop(t *testing.T, n *agenttest.Node, program string, args ...string) hop {
	require.NoError(t, nodepki.Dir(n.PKIDir).Renew(n.Host(), time.Now()))
	run, err := process.Start(process.Spec{Name: "hop", Dir: t.TempDir(), Path: program, Args: args})
	require.NoError(t, err)
	t.Cleanup(run.Kill)
	require.NoError(t, run.Await(t.Context(), process.Listening("tcp", n.ListenAddress)))
	h := hop{n, run.PID(), n.Client()}
	t.Cleanup(h.client.CloseIdleConnections)
	return h
}

func storageLayout(ca *testca.Authority, replicas ...string) string {
	var endpoints []string
	for _, host := range replicas {
		endpoints = append(endpoints, fmt.Sprintf(`"host":%q,"path":"/system/deckhouse","ca":%q`, host, ca.CertPEM))
	}
	var mirrors []string
	for _, endpoint := range endpoints[1:] {
		mirrors = append(mirrors, `{"failover":true,`+endpoint+`}`)
	}
	return `{"cache":true,"backends":[{"name":"Storage",` + endpoints[0] + `,"mirrors":[` + strings.Join(mirrors, ",") + `]}]}`
}

func startAgentHop(t *testing.T, n *agenttest.Node, layout string) hop {
	n.Write(n.BootstrapLayout, layout)
	return startHop(t, n, tools.Path(t, tools.Agent), n.AgentArgs...)
}

// pull fetches the manifest and the blob of a source's image.
func (h hop) pull(image *faulty.Registry) error {
	for path, size := range map[string]int{"manifests/" + faulty.Tag: len(image.Manifest), "blobs/" + image.BlobDigest.String(): len(image.Blob)} {
		resp, err := h.client.Get("https://" + h.ListenAddress + "/v2/system/deckhouse/" + path)
		if err != nil {
			return err
		}
		got, err := io.Copy(io.Discard, resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil || got != int64(size) {
			return errors.Join(err, fmt.Errorf("%s: status %d and %d of %d bytes", path, resp.StatusCode, got, size))
		}
	}
	return nil
}

func TestAgentHop(t *testing.T) {
	const figure, pulls = "CPU-s per GB", 10
	ca, image := testca.New("store"), faulty.New(1, 100e6)
	source := faulty.ServeTLS(t, ca, image, "source.test")
	reverseProxy, err := tools.Build(t.Context(), "./tests/bench/reverseproxy")
	require.NoError(t, err)
	contender := func(name string, start func(*testing.T, *agenttest.Node) hop) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
			n := agenttest.New(t)
			n.Write(n.Root+"/source.crt", string(ca.CertPEM))
			h := start(t, n)
			used := bench.CPUDuring(t, h.pid, func() { bench.Parallel(t, 3, pulls, func(int) error { return h.pull(image) }) })
			return bench.Sample{figure: used.Seconds() / (pulls * float64(len(image.Blob)) / 1e9)}
		}}
	}
	bench.Compare(t, bench.Row{
		Contenders: []bench.Contender{
			contender("agent", func(t *testing.T, n *agenttest.Node) hop { return startAgentHop(t, n, storageLayout(ca, source)) }),
			contender("ReverseProxy", func(t *testing.T, n *agenttest.Node) hop {
				return startHop(t, n, reverseProxy, n.ListenAddress, n.PKIDir+"/agent", source, n.Root+"/source.crt")
			}),
			contender("nginx", func(t *testing.T, n *agenttest.Node) hop {
				n.Write(n.Root+"/nginx.conf", fmt.Sprintf(`daemon off; master_process off; pid %[1]s/nginx.pid; events {}
http {
  access_log off; client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
  upstream source { server %[4]s; keepalive 16; }
  server {
    listen %[2]s ssl; ssl_protocols TLSv1.3; ssl_certificate %[3]s/agent.crt; ssl_certificate_key %[3]s/agent.key;
    location / { proxy_pass https://source; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k; }
  }
}`, n.Root, n.ListenAddress, n.PKIDir, source))
				return startHop(t, n, tools.Path(t, tools.Nginx), "-e", "stderr", "-c", n.Root+"/nginx.conf")
			}),
		},
		Targets: []bench.Target{{Figure: figure, Peer: "ReverseProxy", Factor: 1}},
	})
}

// withRoutes adds as many routes as a cluster may have, each with a CA of its own.
func withRoutes(layout string) string {
	var routes []string
	for i := range 256 {
		routes = append(routes, fmt.Sprintf(`{"match":"vendor-%d.test","host":"vendor-%[1]d.test","ca":%q}`, i, testca.New("vendor").CertPEM))
	}
	return strings.TrimSuffix(layout, "}") + `,"additionalRoutes":[` + strings.Join(routes, ",") + `]}`
}

func TestAgentSize(t *testing.T) {
	const binary, resident = "binary, MB", "peak resident under 50 pulls, MB"
	ca, image, plane := testca.New("store"), faulty.New(1, 10e6), controlplane.New(t)
	layout := storageLayout(ca, faulty.ServeTLS(t, ca, image), faulty.ServeTLS(t, ca, image), faulty.ServeTLS(t, ca, image))
	require.NoError(t, plane.ApplyFiles(t.Context(), "../../crds/*registrynodes.yaml"))
	program, err := os.Stat(tools.Path(t, tools.Agent))
	require.NoError(t, err)
	for name, layout := range map[string]string{"no routes": layout, "256 routes": withRoutes(layout)} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, plane.Apply(t.Context(), `{"apiVersion":"deckhouse.io/v1alpha1","kind":"RegistryNode","metadata":{"name":"node-1"},"spec":`+layout+`}`))
			bench.Compare(t, bench.Row{
				Contenders: []bench.Contender{{Name: "agent", Run: func(t *testing.T) bench.Sample {
					n := agenttest.New(t)
					require.NoError(t, controlplane.WriteKubeconfig(n.Kubeconfig, plane.Admin))
					h := startAgentHop(t, n, layout)
					n.Await("the agent serves its RegistryNode", func() bool {
						return strings.Contains(agenttest.Probe(n.MetricsAddress, "/metrics"), "layout_from_disk 0")
					})
					bench.Parallel(t, 50, 200, func(int) error { return h.pull(image) })
					return bench.Sample{binary: float64(program.Size()) / 1e6, resident: bench.PeakMB(t, h.pid)}
				}}},
				Targets: []bench.Target{{Figure: binary, AtMost: 25}, {Figure: resident, AtMost: 30}},
			})
		})
	}
}

func TestAgentSpread(t *testing.T) {
	const figure, link, piece = "seconds for 120 MB", 20e6, 64 << 10
	ca := testca.New("store")
	image := faulty.New(1, 2e6)
	var replicas []string
	for range 3 {
		replica, limiter := faulty.New(1, len(image.Blob)), rate.NewLimiter(link, 4*piece)
		replica.Set(faulty.Pace(piece, func(r *http.Request) bool { return limiter.WaitN(r.Context(), piece) == nil }))
		replicas = append(replicas, faulty.ServeTLS(t, ca, replica))
	}
	contender := func(name string, replicas ...string) bench.Contender {
		return bench.Contender{Name: name, Run: func(t *testing.T) bench.Sample {
			// Four nodes that know nothing of each other, each with containerd's three downloads.
			nodes := make([]hop, 4)
			for i := range nodes {
				nodes[i] = startAgentHop(t, agenttest.New(t), storageLayout(ca, replicas...))
			}
			started := time.Now()
			bench.Parallel(t, 12, 12, func(i int) (err error) {
				for range 5 {
					err = errors.Join(err, nodes[i%len(nodes)].pull(image))
				}
				return err
			})
			return bench.Sample{figure: time.Since(started).Seconds()}
		}}
	}
	bench.Compare(t, bench.Row{
		Repeats:    3,
		Contenders: []bench.Contender{contender("three replicas", replicas...), contender("one replica", replicas[0])},
		Targets:    []bench.Target{{Figure: figure, Peer: "one replica", Factor: 2.5}},
	})
}
