//go:build cluster

package cluster_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/registry/lib/access"
	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
	"example.com/registry/tests/cluster"
)

// renewCA has the upstream down, so that nothing can hide a replica that an agent does not trust.
func (s *site) renewCA(t *testing.T) {
	ctx := t.Context()
	s.withoutUpstream(t)
	absent := s.spareMaster(t)
	s.load.stop(absent)
	require.NoError(t, absent.PowerOff(ctx))

	s.ageOldestCA(t, time.Hour)
	s.await(t, s.servingUnderNewCA)
	s.load.round(t)
	require.NoError(t, absent.Boot(ctx, nil))
	s.await(t, s.servingUnderNewCA)
	s.await(t, s.settled)
	s.load.start(absent)
	s.load.round(t)

	s.ageOldestCA(t, -time.Second)
	s.await(t, s.onlyNewCATrusted)
	s.await(t, s.settled)
}

// ageOldestCA leaves the oldest authority so much life, and waits for the operator to act on that.
func (s *site) ageOldestCA(t *testing.T, left time.Duration) {
	_, first, err := s.accessState(t.Context())
	require.NoError(t, err)
	aged := first
	aged.Serial++
	aged.Authorities = append([]pki.KeyPair{endingIn(t, first.Authorities[0], left)}, first.Authorities[1:]...)
	// A Helm upgrade that is under way may put the first state back before the operator has seen this one.
	s.await(t, func(ctx context.Context) error {
		secret, state, err := s.accessState(ctx)
		if err != nil || state.Serial > aged.Serial {
			return err
		}
		if state.Serial == first.Serial {
			secret.Data[platform.PKIKey], err = json.Marshal(aged)
			require.NoError(t, err)
			err = s.api.Update(ctx, secret)
		}
		return errors.Join(err, errors.New("the operator has not acted on the aged CA"))
	})
}

// onlyNewCATrusted passes when the expired authority has left every layout and every replica.
func (s *site) onlyNewCATrusted(ctx context.Context) error {
	_, state, err := s.accessState(ctx)
	if err != nil || len(state.Authorities) != 1 {
		return errors.Join(errors.New("the expired CA is still in the bundle"), err)
	}
	storage, err := s.storage(ctx)
	if err != nil {
		return err
	}
	wanted := pki.Fingerprint(state.Bundle())
	for _, node := range s.running() {
		layout, err := s.layout(ctx, node)
		if err != nil {
			return err
		}
		if store := layout.Spec.Backend(v1alpha1.BackendStorage); store == nil || pki.Fingerprint(store.CA) != wanted {
			return fmt.Errorf("the layout of %s still has the expired CA", node.Name)
		}
		if replica := storage.Status.Replica(node.Name); node.Master && (replica == nil || replica.TrustedCA != wanted) {
			return fmt.Errorf("the replica on %s still trusts the expired CA", node.Name)
		}
	}
	return nil
}

func (s *site) accessState(ctx context.Context) (secret *corev1.Secret, state access.State, err error) {
	secret = &corev1.Secret{}
	if err := s.api.Get(ctx, client.ObjectKey{Namespace: platform.Namespace, Name: platform.PKISecret}, secret); err != nil {
		return nil, state, err
	}
	return secret, state, json.Unmarshal(secret.Data[platform.PKIKey], &state)
}

// endingIn returns the same authority as it will be so long before its end.
func endingIn(t *testing.T, authority pki.KeyPair, left time.Duration) pki.KeyPair {
	pair, err := authority.TLS()
	require.NoError(t, err)
	aged := *pair.Leaf
	aged.NotAfter = time.Now().Add(left)
	aged.NotBefore = aged.NotAfter.Add(-access.AuthorityLifetime)
	der, err := x509.CreateCertificate(rand.Reader, &aged, &aged, aged.PublicKey, pair.PrivateKey)
	require.NoError(t, err)
	authority.Cert = pki.EncodeBundle(&x509.Certificate{Raw: der})
	return authority
}

func (s *site) servingUnderNewCA(ctx context.Context) error {
	_, state, err := s.accessState(ctx)
	if err != nil {
		return err
	}
	if len(state.Authorities) != 2 {
		return errors.New("the old and the new CA are not both trusted")
	}
	for _, master := range s.masters() {
		if err := handshake(ctx, master, state.Authorities[1].Cert); err != nil {
			return fmt.Errorf("%s does not serve under the new CA", master.Name)
		}
	}
	return nil
}

func handshake(ctx context.Context, replica *cluster.Node, authority string) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority))
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots}}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(replica.Address, fmt.Sprint(platform.StoreReadPort)))
	if err != nil {
		return err
	}
	return connection.Close()
}
