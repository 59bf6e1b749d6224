package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/overview"
	"example.com/registry/lib/platform"
)

const (
	handshakeTimeout = 30 * time.Second
	// answerTimeout leaves room for a replica that has to read every release's list, or to sync a large blob.
	answerTimeout  = 2 * time.Minute
	maxConnections = 32
)

var errNoCache = errors.New("the cluster has no store: the module is off, or storage.cache is not true")

// Replicas returns the nodes of the replicas that are ready, and of those that are not. One that has no node yet
// is among the latter, by the name of its pod.
func (c *Cluster) Replicas(ctx context.Context) (ready, unready []string, err error) {
	var pods corev1.PodList
	if err := c.API.List(ctx, &pods, client.InNamespace(platform.Namespace), client.MatchingLabels{platform.AppLabel: platform.StoreWorkload}); err != nil {
		return nil, nil, err
	}
	if len(pods.Items) == 0 {
		return nil, nil, errNoCache
	}
	for _, pod := range pods.Items {
		if overview.PodReady(pod) {
			ready = append(ready, pod.Spec.NodeName)
		} else {
			unready = append(unready, cmp.Or(pod.Spec.NodeName, pod.Name+" (no node)"))
		}
	}
	slices.Sort(ready)
	slices.Sort(unready)
	return ready, unready, nil
}

// Leader returns the node that holds the store's lease.
func (c *Cluster) Leader(ctx context.Context) (string, error) {
	var lease coordinationv1.Lease
	if err := c.API.Get(ctx, inNamespace(platform.LeaderLease), &lease); ignoreAbsent(err) != nil {
		return "", err
	}
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" {
		return holder, nil
	}
	return "", errors.New("the store has no leader")
}

func (c *Cluster) storeSecret(ctx context.Context, name string) (map[string][]byte, error) {
	data, err := c.secret(ctx, name)
	if absent(err) {
		return nil, errNoCache
	}
	return data, err
}

// storeTransport reaches one port of the replicas. The host of a URL is the name of a replica's node. The
// certificates are read for each connection, so that a long session follows a renewal.
func (c *Cluster) storeTransport(port int) *http.Transport {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		node, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		config, err := c.storeTLS(ctx)
		if err != nil {
			return nil, err
		}
		conn, err := c.dialPod(ctx, platform.Namespace, platform.StoreWorkload, node, port)
		if err != nil {
			return nil, err
		}
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return secured, nil
	}
	return &http.Transport{
		DialTLSContext: dial, ResponseHeaderTimeout: answerTimeout, IdleConnTimeout: time.Minute,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, DisableCompression: true, WriteBufferSize: 64 << 10,
	}
}

func (c *Cluster) storeTLS(ctx context.Context) (*tls.Config, error) {
	data, err := c.storeSecret(ctx, platform.PushClientSecret)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(data[platform.AccessTrustKey]) {
		return nil, fmt.Errorf("the Secret %s holds no usable certificates", platform.PushClientSecret)
	}
	return &tls.Config{ServerName: platform.ServiceName, RootCAs: roots, Certificates: []tls.Certificate{certificate}, DynamicRecordSizingDisabled: true}, nil
}

// Store is a session with the replicas' own endpoints, under the sync account. It must be closed.
type Store struct {
	*Cluster
	transport *http.Transport
	password  string
}

// OpenStore returns a session. It connects to a replica when that is first asked.
func (c *Cluster) OpenStore(ctx context.Context) (*Store, error) {
	data, err := c.storeSecret(ctx, platform.StoreAccessSecret)
	if err != nil {
		return nil, err
	}
	return &Store{c, c.storeTransport(platform.StoreReadPort), string(data[platform.AccessSyncPasswordKey])}, nil
}

// Close ends the session's tunnels.
func (s *Store) Close() { s.transport.CloseIdleConnections() }

func ask[Reply any](ctx context.Context, s *Store, node, method, path string, body []byte) (reply Reply, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+node+path, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.SetBasicAuth(platform.SyncAccount, s.password)
	if reply, err = exchange[Reply](s.transport, request); err != nil {
		err = fmt.Errorf("the replica on %s: %w", node, err)
	}
	return reply, err
}

func exchange[Reply any](transport http.RoundTripper, request *http.Request) (reply Reply, err error) {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return reply, errors.New(oci.ReadError(response).Message)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// askAll asks several replicas at once. It returns the replies that came, by node, beside the errors of the rest.
func askAll[Reply any](ctx context.Context, s *Store, nodes []string, path string) (map[string]Reply, error) {
	replies, errs := make([]Reply, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() { replies[i], errs[i] = ask[Reply](ctx, s, node, http.MethodGet, path, nil) })
	}
	asking.Wait()
	byNode := map[string]Reply{}
	for i, node := range nodes {
		if errs[i] == nil {
			byNode[node] = replies[i]
		}
	}
	return byNode, errors.Join(errs...)
}

// survey asks every replica that is ready, warns of those that it has no reply from, and fails only without any.
func survey[Reply any](ctx context.Context, s *Store, path string) (map[string]Reply, error) {
	ready, unready, err := s.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	if len(ready) == 0 {
		return nil, errors.New("no replica is ready; see `kubectl registry status`")
	}
	replies, err := askAll[Reply](ctx, s, ready, path)
	if len(replies) == 0 {
		return nil, err
	} else if err != nil {
		s.Say("Warning: " + err.Error())
	}
	if len(unready) > 0 {
		s.Say("Warning: left out, because not ready: " + overview.Few(unready))
	}
	return replies, nil
}
