package faulty

import (
	"io"
	"net/http"
	"time"
)

// Status answers everything with a status, and with headers given as names and values.
func Status(code int, headers ...string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(code)
	}
}

// Silent reads a request and never answers.
func Silent(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// Portal answers everything with a web page and status 200.
func Portal(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	_, _ = io.WriteString(w, "<html>Please sign in</html>")
}

// IgnoreRange sends whole objects.
func IgnoreRange(w http.ResponseWriter, r *http.Request, sound http.Handler) {
	r.Header.Del("Range")
	sound.ServeHTTP(w, r)
}

// Basic lets in one account.
func Basic(username, password string) Fault {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if user, pass, _ := r.BasicAuth(); user != username || pass != password {
			Status(http.StatusUnauthorized, "Www-Authenticate", `Basic realm="test"`)(w, r, sound)
			return
		}
		sound.ServeHTTP(w, r)
	}
}

// Busy answers pings at once, and everything else after a delay.
func Busy(delay time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		if r.URL.Path == "/v2/" || sleep(r, delay) {
			sound.ServeHTTP(w, r)
		}
	}
}

// Cut drops the connection after each reply's first bytes.
func Cut(after int) Fault {
	return Pace(after, func(*http.Request) bool { return false })
}

// Stall sends each reply's first bytes, and then nothing.
func Stall(after int) Fault {
	return Pace(after, func(r *http.Request) bool {
		<-r.Context().Done()
		return false
	})
}

// Trickle pauses after every so many bytes.
func Trickle(every int, pause time.Duration) Fault {
	return Pace(every, func(r *http.Request) bool { return sleep(r, pause) })
}

// Pace calls carryOn after every so many bytes of a body, and drops the connection if it says no.
func Pace(every int, carryOn func(*http.Request) bool) Fault {
	return func(w http.ResponseWriter, r *http.Request, sound http.Handler) {
		sound.ServeHTTP(&pacedWriter{ResponseWriter: w, request: r, every: every, left: every, carryOn: carryOn}, r)
	}
}

type pacedWriter struct {
	http.ResponseWriter
	request     *http.Request
	every, left int
	carryOn     func(*http.Request) bool
}

func (w *pacedWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if w.left == 0 {
			if http.NewResponseController(w.ResponseWriter).Flush() != nil || !w.carryOn(w.request) {
				panic(http.ErrAbortHandler)
			}
			w.left = w.every
		}
		var n int
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+w.left)])
		written, w.left = written+n, w.left-n
	}
	return written, err
}

func sleep(r *http.Request, d time.Duration) bool {
	select {
	case <-r.Context().Done():
		return false
	case <-time.After(d):
		return true
	}
}
