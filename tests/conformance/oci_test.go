//go:build integration

package conformance

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/registry/lib/platform"
	"example.com/registry/tests/replica"
)

// suite is run from its own module, so that its dependencies stay out of ours.
const suite = "github.com/opencontainers/distribution-spec/conformance@v0.0.0-20260831232431-97274622c111"

// front stands where the Ingress does, and presents the client certificate that the suite cannot.
func front(t *testing.T, r *replica.Replica, hostFor func(*http.Request) string) string {
	server := httptest.NewServer(&httputil.ReverseProxy{Transport: r.Transport, Rewrite: func(p *httputil.ProxyRequest) {
		p.SetURL(&url.URL{Scheme: "https", Host: hostFor(p.In)})
	}})
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestOCIConformance(t *testing.T) {
	for _, readsGoTo := range []string{"the write listener", "the read listener"} {
		t.Run(readsGoTo, func(t *testing.T) {
			r := replica.Start(t, replica.Options{})
			host := front(t, r, func(req *http.Request) string {
				read := (req.Method == http.MethodGet || req.Method == http.MethodHead) && !strings.Contains(req.URL.Path, "/uploads/")
				if read && readsGoTo == "the read listener" {
					return r.ReadHost
				}
				return r.WriteHost
			})
			cmd := exec.CommandContext(t.Context(), "go", "run", suite)
			cmd.Dir = t.TempDir()
			cmd.Env = append(os.Environ(),
				"OCI_REGISTRY="+host, "OCI_TLS=disabled", "OCI_USERNAME="+platform.SyncAccount, "OCI_PASSWORD="+replica.SyncPassword,
				"OCI_REPO1="+platform.InClusterPath+"/one", "OCI_REPO2="+platform.InClusterPath+"/two",
				"OCI_API_BLOBS_DIGEST_HEADER=true", "OCI_API_MANIFESTS_DIGEST_HEADER=true", "OCI_API_BLOBS_UPLOAD_CANCEL=true",
				// distribution's format files content by sha256, and the specification leaves other algorithms optional.
				"OCI_DATA_SHA512=false",
			)
			output, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Contains(t, string(output), "OCI Conformance Result: Pass")
		})
	}
}
