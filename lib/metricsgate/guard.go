package metricsgate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"

	"example.com/registry/lib/platform"
)

const (
	reviewTimeout = 3 * time.Second
	// A caller is asked about again after recheckAfter. While there is no answer, its last one holds for
	// holdWithoutAnswer, since an outage of the API server is when the metrics matter.
	recheckAfter, holdWithoutAnswer = 5 * time.Minute, time.Hour
	reviewsPerSecond, reviewBurst   = 2, 10
	rememberedCallers               = 64
)

// askFunc returns 200, 401 or 403 for a token.
type askFunc func(ctx context.Context, token string) (status int, err error)

// askAPIServer has the caller's own token ask whether it may read the metrics, so the gate needs no rights.
func askAPIServer(cluster *rest.Config) (askFunc, error) {
	anonymous := rest.AnonymousClientConfig(cluster)
	anonymous.Timeout = reviewTimeout
	server, _, err := rest.DefaultServerUrlFor(anonymous)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(anonymous)
	review := fmt.Sprintf(`{"spec":{"resourceAttributes":{"verb":"get","group":"apps","resource":"daemonsets","subresource":"prometheus-metrics","namespace":%q,"name":%q}}}`,
		platform.Namespace, platform.MetricsWorkload)
	target := server.JoinPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").String()

	return func(ctx context.Context, token string) (int, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(review))
		if err != nil {
			return 0, err
		}
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		response, err := client.Do(request)
		if err != nil {
			return 0, err
		}
		defer func() { _ = response.Body.Close() }()
		switch response.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return response.StatusCode, nil
		case http.StatusCreated:
		default:
			return 0, fmt.Errorf("the API server answered %s", response.Status)
		}
		var answer struct{ Status struct{ Allowed bool } }
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || !answer.Status.Allowed {
			return http.StatusForbidden, err
		}
		return http.StatusOK, nil
	}, err
}

// guard bounds what callers cost the API server. It remembers only those that were let in, so strangers cannot
// crowd them out.
type guard struct {
	ask     askFunc
	log     *slog.Logger
	reviews *rate.Limiter
	allowed *lru.Cache[[sha256.Size]byte, time.Time]
}

func newGuard(ask askFunc, log *slog.Logger) *guard {
	allowed, _ := lru.New[[sha256.Size]byte, time.Time](rememberedCallers) // the size is positive
	return &guard{ask: ask, log: log, reviews: rate.NewLimiter(reviewsPerSecond, reviewBurst), allowed: allowed}
}

// check returns the HTTP status for a token.
func (g *guard) check(ctx context.Context, token string) int {
	key := sha256.Sum256([]byte(token))
	since, known := g.allowed.Get(key)
	if known && time.Since(since) < recheckAfter {
		return http.StatusOK
	}
	unanswered := http.StatusTooManyRequests
	if g.reviews.Allow() {
		status, err := g.ask(ctx, token)
		if err == nil {
			if g.allowed.Remove(key); status == http.StatusOK {
				g.allowed.Add(key, time.Now())
			}
			return status
		}
		g.log.Warn("cannot ask the API server about a caller", "error", err)
		unanswered = http.StatusServiceUnavailable
	}
	if known && time.Since(since) < holdWithoutAnswer {
		return http.StatusOK
	}
	return unanswered
}
