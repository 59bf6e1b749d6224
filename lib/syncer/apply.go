package syncer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/lib/wake"
)

// keepApplied catches what no watch announces: a lease that passes or lapses, a certificate that is due,
// and a disk copy that could not be written.
func (s *Syncer) keepApplied(ctx context.Context) {
	for ctx.Err() == nil {
		var passed <-chan struct{}
		if elector := s.snapshot().elector; elector != nil {
			passed = elector.Passed()
		}
		s.apply()
		wake.Wait(ctx, time.Second, passed)
	}
}

// apply puts into effect what has been observed. Access and the spec change apart from each other, so that
// a fault in one holds back neither the other nor what is being served.
func (s *Syncer) apply() {
	s.applying.Lock()
	defer s.applying.Unlock()
	st := s.snapshot()
	if st.elector != nil {
		s.store.SetTerm(st.elector.State().Term)
	}
	var accessErr, specErr, renewErr error
	if secret := st.observed.access; secret != nil {
		next := st.config
		if next.Access, accessErr = parseAccess(secret.Data); accessErr == nil {
			accessErr = s.adoptIfNew(next)
		}
	}
	if storage := st.observed.storage; storage != nil {
		var resolved map[string][]byte
		if st.observed.resolved != nil {
			resolved = st.observed.resolved.Data
		}
		next, err := s.snapshot().config.withPeers(s.options.NodeName, storage.Status.Replicas).withSpec(storage.Spec, resolved)
		specErr = errors.Join(err, s.adoptIfNew(next))
	}
	if s.identity.due(time.Now()) {
		renewErr = s.adopt(s.snapshot().config)
	}
	s.rewire()
	s.save()

	if err := errors.Join(accessErr, specErr, renewErr); fmt.Sprint(err) != fmt.Sprint(st.configErr) {
		s.update(func(st *state) { st.configErr = err })
		if err != nil {
			s.log.Warn("keeping the configuration in effect", "error", err)
		}
	}
}

func (s *Syncer) adoptIfNew(next configuration) error {
	if reflect.DeepEqual(next, s.snapshot().config) {
		return nil
	}
	if err := s.adopt(next); err != nil {
		return err
	}
	s.unsaved = true
	return nil
}

// adopt puts a configuration into effect whole, or changes nothing.
func (s *Syncer) adopt(next configuration) error {
	spec := state{config: next}.spec()
	limits := store.Limits{Reserve: s.options.Reserve}
	if spec.Store.Size != "" {
		size, err := resource.ParseQuantity(spec.Store.Size)
		if err != nil {
			return fmt.Errorf("spec.store.size: %w", err)
		}
		limits.Budget = size.Value()
	}
	identity, err := s.identity.renewed(next.Access, s.options, time.Now())
	if err != nil {
		return err
	}
	clients, err := s.clients.rebuilt(next, s.options.NodeIP)
	if err != nil {
		return err
	}

	s.clients.closeExcept(clients)
	s.identity, s.clients = identity, clients
	s.store.SetLimits(limits)
	served := serve.Config{
		ReadPassword: next.Access.ReadPassword, PushPassword: next.Access.PushPassword, SyncPassword: next.Access.SyncPassword,
		Token: spec.Auth, Certificate: identity.certificate, ClientCAs: identity.trusted,
	}
	for _, alias := range spec.Aliases {
		served.Aliases = append(served.Aliases, serve.Alias(alias))
	}
	s.server.Configure(served)
	s.update(func(st *state) {
		st.config, st.plan = next, planOf(spec)
		st.wiring.stale = true
	})
	return nil
}

func (s *Syncer) save() {
	config := s.snapshot().config
	if !s.unsaved || config.Access == (access{}) {
		return
	}
	err := config.save(s.options.StateDir)
	if err != nil && !s.saveFailed {
		s.log.Warn("cannot keep the configuration on disk; a restart will need the API server", "error", err)
	}
	s.unsaved, s.saveFailed = err != nil, err != nil
}
