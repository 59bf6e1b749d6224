package metricsgate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// authority answers for the token "good" as it is told, and refuses all others.
type authority struct {
	status, asked int
	err           error
}

func (a *authority) guard() *guard {
	return newGuard(func(_ context.Context, token string) (int, error) {
		if a.asked++; token != "good" {
			return http.StatusUnauthorized, a.err
		}
		return a.status, a.err
	}, slog.New(slog.DiscardHandler))
}

func TestAnAnswerOutlastsAnOutageButNotARevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &authority{status: http.StatusOK}
		guard := api.guard()
		after := func(pause time.Duration) int {
			time.Sleep(pause)
			return guard.check(t.Context(), "good")
		}
		assert.Equal(t, []int{200, 200, 1}, []int{after(0), after(time.Minute), api.asked})

		api.err = errors.New("away")
		assert.Equal(t, 503, guard.check(t.Context(), "stranger"))
		assert.Equal(t, []int{200, 503}, []int{after(recheckAfter), after(holdWithoutAnswer)})

		api.err = nil
		assert.Equal(t, 200, after(0))
		api.status = http.StatusForbidden
		assert.Equal(t, 403, after(recheckAfter))
		api.err = errors.New("away")
		assert.Equal(t, 503, after(0))
	})
}

func TestStrangersCostFewReviewsAndShutNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &authority{status: http.StatusOK}
		guard := api.guard()
		guard.check(t.Context(), "good")
		time.Sleep(recheckAfter)
		statuses := map[int]int{}
		for i := range 100 {
			statuses[guard.check(t.Context(), fmt.Sprint(i))]++
		}
		assert.Equal(t, map[int]int{401: reviewBurst, 429: 100 - reviewBurst}, statuses)
		assert.Equal(t, 200, guard.check(t.Context(), "good"))
		assert.Equal(t, 1+reviewBurst, api.asked)
	})
}

func TestOnlyMetricsArePublished(t *testing.T) {
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RequestURI+r.Header.Get("Authorization"))
	}))
	defer agent.Close()
	gate := handler(Config{Agent: agent.Listener.Addr().String()}, (&authority{status: http.StatusOK}).guard())
	for _, test := range []struct {
		method, path, authorization string
		status                      int
	}{
		{"GET", "/metrics/agent?debug=1", "bearer  good", 200},
		{"GET", "/metrics/agent", "", 401},
		{"GET", "/metrics/agent", "Basic good", 401},
		{"GET", "/metrics/agent", "Bearer bad", 401},
		{"POST", "/metrics/agent", "Bearer good", 405},
		{"GET", "/readyz", "Bearer good", 404},
	} {
		request, answer := httptest.NewRequest(test.method, test.path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", test.authorization)
		gate.ServeHTTP(answer, request)
		assert.Equal(t, test.status, answer.Code, test)
		assert.Equal(t, test.status == 200, answer.Body.String() == "/metrics", test)
	}
}
