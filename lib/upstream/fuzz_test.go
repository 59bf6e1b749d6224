package upstream

import (
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// quote writes HTTP's quoted-string.
func quote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
}

func FuzzChallengesRoundTrip(f *testing.F) {
	f.Add(`https://t/"`, "s", "repository:a:pull,push repository:b:pull", "x, y", uint8(0))
	f.Add("r", "", `\`, `", Bearer realm="other`, uint8(1))
	f.Add("r", "s", "a=b", "", uint8(2))
	f.Fuzz(func(t *testing.T, realm, service, scope, other string, spaces uint8) {
		require.Contains(t, []string{"", "basic", "bearer"}, parseChallenges([]string{other}).scheme)
		equals := strings.Repeat(" ", int(spaces%4)) + "=" + strings.Repeat(" ", int(spaces/4%4))
		bearer := "bearer Realm" + equals + quote(realm) + ",service" + equals + quote(service) + " , scope" + equals + quote(scope)
		if !utf8.ValidString(bearer) {
			return
		}
		basic := "Basic realm" + equals + quote(other)
		want := challenge{scheme: "bearer", realm: strings.TrimSpace(realm), service: strings.TrimSpace(service), scope: strings.TrimSpace(scope)}
		require.Equal(t, want, parseChallenges([]string{basic, bearer}))
		require.Equal(t, want, parseChallenges([]string{bearer + ", " + basic}))
		require.Equal(t, challenge{scheme: "basic"}, parseChallenges([]string{basic}))
	})
}

func FuzzOnlyTheNextLinkIsFollowed(f *testing.F) {
	f.Add("http://inner.test/v2/a/tags/list?last=3", "")
	f.Add("/v2/a/tags/list?n=1&last=a,b;c", "before the next page")
	f.Add("?last=next", `<x>; rel="next"`)
	f.Add("?last=a", "a < b; rel=next")
	f.Fuzz(func(t *testing.T, target, title string) {
		require.Contains(t, title, nextLink([]string{title}))
		if strings.ContainsAny(target, "<>") {
			return
		}
		previous := fmt.Sprintf(`</first>; title=%s; rel="prev"`, quote(title))
		require.Empty(t, nextLink([]string{previous}))
		for _, rel := range []string{`rel="next"`, `REL = Next`, `rel="last next"`, `rel='next'`} {
			next := fmt.Sprintf("<%s>; title=%s;%s", target, quote(title), rel)
			require.Equal(t, target, nextLink([]string{next, previous}))
			require.Equal(t, target, nextLink([]string{previous + ", " + next}))
		}
	})
}

func FuzzRetryAfterIsWhatWasAskedWithinTheLimit(f *testing.F) {
	for _, seed := range []string{"", "7", "-1", "99999999", "2147483648", "99999999999999999999", "Sat, 01 Jan 2000 00:00:09 GMT", "Fri, 31 Dec 9999 00:00:00 GMT"} {
		f.Add(seed)
	}
	now := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, header string) {
		got := parseRetryAfter(header, now)
		require.True(t, 0 <= got && got <= MaxRetryAfter, got)
		if seconds, ok := new(big.Int).SetString(header, 10); ok {
			asked, _ := seconds.Float64()
			require.InDelta(t, min(max(asked, 0), MaxRetryAfter.Seconds()), got.Seconds(), 0)
		}
		require.Equal(t, got.Truncate(time.Second), parseRetryAfter(now.Add(got).Format(http.TimeFormat), now))
	})
}
