package access_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/registry/lib/access"
	"example.com/registry/lib/pki"
)

func renew(t *testing.T, state access.State, trusted bool, now time.Time) access.State {
	next, err := access.Renew(state, trusted, now)
	require.NoError(t, err)
	client, err := pki.ParseBundle(next.PushClient.Cert)
	require.NoError(t, err)
	signer, err := pki.ParseBundle(next.Authorities[next.Signer].Cert)
	require.NoError(t, err)
	require.NoError(t, client[0].CheckSignatureFrom(signer[0]))
	require.False(t, now.After(client[0].NotAfter))
	return next
}

func TestANewAuthorityIsTrustedBeforeItSigns(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	at := func(share float64) time.Time {
		return start.Add(time.Duration(share * float64(access.AuthorityLifetime)))
	}
	first := renew(t, access.State{}, false, start)
	require.Equal(t, first, renew(t, first, true, at(0.66)), "nothing is due")

	both := renew(t, first, true, at(0.7))
	require.Len(t, both.Authorities, 2)
	require.Zero(t, both.Signer, "trust in the old bundle says nothing of the new one")
	require.Equal(t, first.Passwords, both.Passwords)
	require.Equal(t, both, renew(t, both, false, at(0.84)))
	require.Equal(t, 1, renew(t, both, false, at(0.86)).Signer, "a node that never answers cannot hold it to the end")

	switched := renew(t, both, true, at(0.71))
	require.Equal(t, 1, switched.Signer)
	require.Equal(t, both.Bundle(), switched.Bundle())
	require.Equal(t, first.Serial+2, switched.Serial)

	later := renew(t, switched, false, at(1.01))
	require.Equal(t, both.Authorities[1:], later.Authorities)
	require.Zero(t, later.Signer)
}

func TestDamagedOrExpiredStateIsMadeAnew(t *testing.T) {
	now := time.Now()
	state := renew(t, access.State{Signer: 5, Authorities: []pki.KeyPair{{Cert: "junk"}}, Passwords: access.Passwords{Read: "kept"}}, false, now)
	require.Len(t, state.Authorities, 1)
	require.Equal(t, "kept", state.Passwords.Read)
	require.NotEmpty(t, state.Salt)
	require.NotEqual(t, state.Passwords.Push, state.Passwords.Sync)
	require.NotEqual(t, state.Bundle(), renew(t, state, false, now.Add(2*access.AuthorityLifetime)).Bundle())
}
