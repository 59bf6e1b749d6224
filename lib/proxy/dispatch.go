package proxy

import (
	"errors"
	"net/http"
	"slices"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/route"
	"example.com/registry/lib/upstream"
)

// dispatch routes a request and answers it. It tries again if the layout changed meanwhile, since
// the change is often what took the old sources away.
func (p *Proxy) dispatch(x *exchange) error {
	first, err := p.route(x)
	if err != nil {
		return err
	}
	if err = p.answerFrom(x, first); err == nil || x.status != 0 {
		return err
	}
	if latest, unrouted := p.route(x); unrouted == nil && latest != first {
		x.w.Header().Del("Www-Authenticate")
		return p.answerFrom(x, latest)
	}
	return err
}

// route sets the exchange's decision by the latest table.
func (p *Proxy) route(x *exchange) (target, error) {
	current := p.sources.Load()
	if current == nil {
		return target{}, errNoLayout()
	}
	ns := x.r.URL.Query().Get(oci.NamespaceParam)
	switch x.Decision = current.table.Decide(ns, x.req.Repository); {
	case x.Way != route.Nowhere:
		return current.targetOf(x.Decision), nil
	case x.Host != nil:
		return target{}, oci.Errorf(oci.NameUnknown, "repository %s is outside the primary set, and there is no upstream", x.req.Repository)
	}
	return target{}, oci.Errorf(oci.NameUnknown, "registry %.300q is not in this node's layout", ns)
}

func errNoLayout() error { return oci.Errorf(oci.Unavailable, "the agent has no layout yet") }

// answerFrom uses the layout's credentials. Where they do not open a repository of the registry
// that the image names, that registry's challenge goes to the client and the client's answer to
// that registry, so that a pod's pull secret works as it would with no agent.
func (p *Proxy) answerFrom(x *exchange, t target) error {
	ctx := x.r.Context()
	if t.relay == nil {
		return p.answer(ctx, x, t.own)
	}
	var ownErr error
	if authorization := x.r.Header.Get("Authorization"); authorization != "" {
		ctx = upstream.WithHeader(ctx, http.Header{"Authorization": {authorization}})
	} else if t.own != nil {
		if ownErr = p.answer(ctx, x, t.own); x.status != 0 || !closedAt(x.Host.Origin, ownErr) {
			return ownErr
		}
	}
	err := p.answer(ctx, x, t.relay)
	if failures := upstream.Failures(err); x.status == 0 && len(failures) == 1 && len(failures[0].Challenges) > 0 {
		x.w.Header()["Www-Authenticate"] = failures[0].Challenges
		return oci.Errorf(oci.Unauthorized, "%v", err)
	}
	if errors.Is(err, upstream.ErrNotFound) && errors.Is(ownErr, upstream.ErrUnreachable) {
		// A mirror that gave no verdict may be the one that has it.
		return ownErr
	}
	return err
}

// closedAt reports whether origin refused or hid an object, so that another login might get it.
func closedAt(origin upstream.Endpoint, err error) bool {
	return slices.ContainsFunc(upstream.Failures(err), func(failure *upstream.Error) bool {
		return failure.Source == origin.String() && (errors.Is(failure, upstream.ErrDenied) || errors.Is(failure, upstream.ErrNotFound))
	})
}
