package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"example.com/registry/lib/oci"
)

const (
	maxTokens = 1024
	// defaultTokenLife is what the token protocol assumes when a reply states none.
	defaultTokenLife = 60
	maxTokenLife     = 24 * 60 * 60
)

// authorizer remembers the endpoint's challenge, so that only the first request is refused, and
// keeps a token for each scope.
type authorizer struct {
	client  *Client
	basic   string
	fetches singleflight.Group

	mu        sync.Mutex
	challenge challenge
	tokens    *simplelru.LRU[string, token]
}

type token struct {
	authorization string
	renewAt       time.Time
	// asked is the scope as the registry's challenge worded it, where that differs from ours.
	asked string
}

func newAuthorizer(client *Client) *authorizer {
	// NewLRU only fails for a size below one.
	tokens, _ := simplelru.NewLRU[string, token](maxTokens, nil)
	a := &authorizer{client: client, tokens: tokens}
	if e := client.endpoint; e.HasLogin() {
		a.basic = oci.BasicAuthorization(e.Username, e.Password)
	}
	return a
}

// authorization returns the header to send for scope, or nothing.
func (a *authorizer) authorization(ctx context.Context, scope string) (string, error) {
	current, held := a.state(scope)
	switch {
	case current.scheme == "":
		return "", nil
	case current.scheme == "basic":
		return a.basic, nil
	case time.Now().Before(held.renewAt):
		return held.authorization, nil
	}
	// The fetch serves every waiting request, so it must outlive the one that began it.
	fetched := a.fetches.DoChan(scope, func() (any, error) { return a.renew(context.WithoutCancel(ctx), current, scope) })
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case result := <-fetched:
		return result.Val.(string), result.Err
	}
}

func (a *authorizer) state(scope string) (challenge, token) {
	a.mu.Lock()
	defer a.mu.Unlock()
	held, _ := a.tokens.Get(scope)
	return a.challenge, held
}

// challenged takes note of a 401 to a request that carried sent, and reports whether another try may help.
func (a *authorizer) challenged(header http.Header, scope, sent string) bool {
	offered := parseChallenges(header.Values("Www-Authenticate"))
	if offered.scheme == "" {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.challenge = offered
	if offered.scheme == "basic" {
		return a.basic != "" && sent != a.basic
	}
	// A token other than the refused one was fetched meanwhile, and is kept.
	if held, _ := a.tokens.Get(scope); held.authorization == sent || held.authorization == "" {
		a.tokens.Add(scope, token{asked: offered.scope})
	}
	return true
}

// renew takes the challenge from its caller, since a failed fetch for another scope may have cleared it meanwhile.
func (a *authorizer) renew(ctx context.Context, current challenge, scope string) (string, error) {
	_, held := a.state(scope)
	if time.Now().Before(held.renewAt) {
		return held.authorization, nil
	}
	fresh, err := a.client.fetchToken(ctx, &a.client.origin, current, cmp.Or(held.asked, scope), a.basic)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		// The token service may have moved: the next request learns the challenge anew.
		a.challenge = challenge{}
		return "", err
	}
	fresh.asked = held.asked
	a.tokens.Add(scope, fresh)
	return fresh.authorization, nil
}

// fetchToken answers the challenge of a registry. basic is the Authorization for its token service, or empty.
func (c *Client) fetchToken(ctx context.Context, registry *url.URL, from challenge, scope, basic string) (token, error) {
	realm, err := registry.Parse(from.realm)
	if err != nil || from.realm == "" {
		return token{}, c.unreachable(errors.New("the Bearer challenge names no valid realm"))
	}
	header := http.Header{}
	if basic != "" {
		if realm.Scheme != "https" && registry.Scheme == "https" {
			return token{}, c.unreachable(fmt.Errorf("token service %s is not HTTPS, and is not sent the credentials", realm.Host))
		}
		header.Set("Authorization", basic)
	}
	realm.RawQuery = tokenQuery(realm.Query(), from.service, scope)

	asked := time.Now()
	resp, err := c.exchange(ctx, http.MethodGet, realm, header)
	if err != nil {
		return token{}, tokenFailure(err)
	}
	defer closeBody(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return token{}, tokenFailure(c.refusal(resp))
	}
	data, err := c.read(resp.Body, 1<<20)
	if err != nil {
		return token{}, tokenFailure(err)
	}
	var reply struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
		ExpiresIn   int64  `json:"expires_in"`
	}
	if json.Unmarshal(data, &reply) != nil || cmp.Or(reply.Token, reply.AccessToken) == "" {
		return token{}, tokenFailure(c.unreachable(errors.New("the reply holds no token")))
	}
	life := time.Duration(cmp.Or(min(max(reply.ExpiresIn, 0), maxTokenLife), defaultTokenLife)) * time.Second
	return token{authorization: "Bearer " + cmp.Or(reply.Token, reply.AccessToken), renewAt: asked.Add(life - life/10)}, nil
}

func tokenQuery(query url.Values, service, scopes string) string {
	if service != "" {
		query.Set("service", service)
	}
	for scope := range strings.FieldsSeq(scopes) {
		query.Add("scope", scope)
	}
	return query.Encode()
}

// tokenFailure blames the token service, whose 404 says nothing about an image.
func tokenFailure(err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.Cause = fmt.Errorf("token service: %w", failure.Cause)
		switch failure.Status {
		case http.StatusBadRequest:
			failure.Kind = ErrDenied
		case http.StatusNotFound, http.StatusRequestedRangeNotSatisfiable:
			failure.Kind = ErrUnreachable
		}
	}
	return err
}
