package serve

import (
	"crypto/subtle"
	"slices"
	"strings"
	"time"

	"example.com/registry/lib/oci"
	"example.com/registry/lib/platform"
)

// PasswordGrace is how long a replaced password still works, so that its users can catch up.
const PasswordGrace = 2 * time.Minute

type rights uint8

const (
	mayPull rights = 1 << iota
	mayList
	mayPush
	// maySync covers deleting and the peer endpoints.
	maySync
)

// login is an Authorization header that is let in. Passwords are long and random, and the process
// holds them in the clear anyway, so a slow hash would cost every request and protect nothing.
type login struct {
	scheme, credential string
	rights             rights
	// expires is zero for a current login.
	expires time.Time
}

func renewLogins(previous []login, config Config, now time.Time) []login {
	var logins []login
	basic := func(account, password string, granted rights) {
		if password != "" {
			logins = append(logins, login{scheme: "Basic", credential: oci.EncodeLogin(account, password), rights: granted})
		}
	}
	basic(platform.ReadAccount, config.ReadPassword, mayPull|mayList)
	basic(platform.PushAccount, config.PushPassword, mayPull|mayPush)
	basic(platform.SyncAccount, config.SyncPassword, mayPull|mayList|mayPush|maySync)
	if token := strings.TrimSpace(config.Token); token != "" {
		logins = append(logins, login{scheme: "Bearer", credential: token, rights: mayPull | mayList})
	}
	for _, old := range previous {
		if old.expires.IsZero() {
			old.expires = now.Add(PasswordGrace)
		}
		if old.expires.After(now) && !slices.ContainsFunc(logins, func(l login) bool { return l.credential == old.credential }) {
			logins = append(logins, old)
		}
	}
	return logins
}

// authenticate returns no rights for a header that is not let in.
func (s *settings) authenticate(authorization string, now func() time.Time) rights {
	scheme, credential, _ := strings.Cut(authorization, " ")
	credential = strings.TrimSpace(credential)
	for _, l := range s.logins {
		if strings.EqualFold(scheme, l.scheme) && subtle.ConstantTimeCompare([]byte(credential), []byte(l.credential)) == 1 &&
			(l.expires.IsZero() || now().Before(l.expires)) {
			return l.rights
		}
	}
	return 0
}
