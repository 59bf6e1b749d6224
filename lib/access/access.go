// Package access makes the store's authorities and passwords once, and renews the authorities with an overlap.
package access

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"example.com/registry/lib/pki"
	"example.com/registry/lib/platform"
)

// AuthorityLifetime is how long a new authority is valid. Its successor is made after two thirds of that.
const AuthorityLifetime = 10 * 365 * 24 * time.Hour

// State is everything that must outlive a render of the chart.
type State struct {
	// Serial grows with each change, and tells the newer of two copies.
	Serial int `json:"serial"`
	// Authorities are all trusted, oldest first.
	Authorities []pki.KeyPair `json:"authorities"`
	// Signer is the index of the authority that certificates are issued under.
	Signer int `json:"signer"`
	// SwitchBy is when the newest authority becomes the signer even if somebody does not trust it yet.
	SwitchBy   time.Time   `json:"switchBy,omitzero"`
	Passwords  Passwords   `json:"passwords"`
	PushClient pki.KeyPair `json:"pushClient"`
	// Salt keys the hashes of secrets that the chart shows. It outlives a change of passwords, which restarts no pod.
	Salt string `json:"salt"`
}

// Passwords are those of the store's three accounts.
type Passwords struct {
	Read string `json:"read"`
	Push string `json:"push"`
	Sync string `json:"sync"`
}

// Bundle returns the trusted certificates, as the chart renders them.
func (s State) Bundle() string {
	var bundle strings.Builder
	for _, authority := range s.Authorities {
		bundle.WriteString(authority.Cert)
	}
	return bundle.String()
}

// Renew returns the state with whatever is missing or due made anew. trusted says that every live node and
// replica trusts the state's present bundle; only then, or at SwitchBy, does a new authority start to sign.
func Renew(state State, trusted bool, now time.Time) (State, error) {
	next := state
	next.Passwords = Passwords{
		Read: cmp.Or(state.Passwords.Read, rand.Text()),
		Push: cmp.Or(state.Passwords.Push, rand.Text()),
		Sync: cmp.Or(state.Passwords.Sync, rand.Text()),
	}
	next.Salt = cmp.Or(state.Salt, rand.Text())
	if err := next.renewAuthorities(trusted, now); err != nil {
		return state, err
	}
	signer := next.Authorities[next.Signer]
	if client := validLeaf(next.PushClient, now); client == nil || client.CheckSignatureFrom(validLeaf(signer, now)) != nil {
		var err error
		if next.PushClient, err = signer.Issue(pki.Request{CommonName: platform.PushService}, now); err != nil {
			return state, fmt.Errorf("issue the push client's certificate: %w", err)
		}
	}
	if !reflect.DeepEqual(next, state) {
		next.Serial++
	}
	return next, nil
}

func (s *State) renewAuthorities(trusted bool, now time.Time) error {
	var signer pki.KeyPair
	if s.Signer >= 0 && s.Signer < len(s.Authorities) {
		signer = s.Authorities[s.Signer]
	}
	// A former signer stays trusted to its end, for a replica that was off while it was replaced.
	s.Authorities = slices.DeleteFunc(slices.Clone(s.Authorities), func(p pki.KeyPair) bool { return validLeaf(p, now) == nil })
	s.Signer = max(slices.Index(s.Authorities, signer), 0)

	newest := len(s.Authorities) - 1
	if newest < 0 || !now.Before(pki.RenewAt(validLeaf(s.Authorities[newest], now))) {
		authority, err := pki.NewAuthority(fmt.Sprintf("registry storage CA %d", s.Serial+1), now, AuthorityLifetime)
		if err != nil {
			return fmt.Errorf("make an authority: %w", err)
		}
		s.Authorities = append(s.Authorities, authority)
		if newest >= 0 {
			s.SwitchBy = now.Add(validLeaf(s.Authorities[s.Signer], now).NotAfter.Sub(now) / 2).UTC().Truncate(time.Second)
		}
		return nil
	}
	if trusted || !now.Before(s.SwitchBy) {
		s.Signer, s.SwitchBy = newest, time.Time{}
	}
	return nil
}

// validLeaf returns the certificate of a pair that is whole and has not expired, or nil.
func validLeaf(pair pki.KeyPair, now time.Time) *x509.Certificate {
	parsed, err := pair.TLS()
	if err != nil || now.After(parsed.Leaf.NotAfter) {
		return nil
	}
	return parsed.Leaf
}
