package admin

import (
	"context"
	"net/http"

	"example.com/registry/lib/bundle"
	"example.com/registry/lib/holdings"
	"example.com/registry/lib/push"
)

// Delivery is a push that has ended.
type Delivery struct {
	push.Result
	// leader took all of it. It is empty if the leader changed meanwhile.
	leader string
}

// Push sends a bundle to the leader. It fills in those of the options that say how to get there.
func (s *Store) Push(ctx context.Context, b *bundle.Bundle, options push.Options) (Delivery, error) {
	port, err := s.OpenWritePort(ctx)
	if err != nil {
		return Delivery{}, err
	}
	defer port.Close()
	options.URL, options.Transport, options.Username, options.Password = "https://leader", port, port.Username, port.Password
	options.Retrying = func(err error) { s.Say("Warning: trying again after: " + err.Error()) }
	result, err := push.Bundle(ctx, b, options)
	if err != nil {
		return Delivery{}, err
	}
	delivery := Delivery{result, port.soleLeader()}
	if leader, err := port.currentLeader(ctx); err == nil {
		// If this is lost, a collection only waits until the store has been quiet for a while.
		_, _ = ask[struct{}](ctx, s, leader, http.MethodPost, holdings.PushEndPath, nil)
	}
	return delivery, nil
}
