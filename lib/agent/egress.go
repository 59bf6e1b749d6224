package agent

import (
	"net/http"
	"net/url"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"

	"example.com/registry/lib/nodefile"
)

// savedEgress is the HTTP proxy to outside registries. It comes in a file: a static pod cannot
// name a Secret, and its environment shows in the API.
type savedEgress struct {
	Format     int    `json:"format"`
	HTTPProxy  string `json:"httpProxy,omitempty"`
	HTTPSProxy string `json:"httpsProxy,omitempty"`
	NoProxy    string `json:"noProxy,omitempty"`
}

// WriteEgress tells the agent which HTTP proxy to use. With none, the agent's own environment counts.
func WriteEgress(path string, proxy httpproxy.Config) error {
	if proxy.HTTPProxy == "" && proxy.HTTPSProxy == "" {
		return nodefile.Remove(path)
	}
	return writeJSON(path, savedEgress{Format: fileFormat, HTTPProxy: proxy.HTTPProxy, HTTPSProxy: proxy.HTTPSProxy, NoProxy: proxy.NoProxy})
}

// egress is the HTTP proxy in use. It can change while pulls are in progress.
type egress struct {
	fromFile atomic.Pointer[func(*url.URL) (*url.URL, error)]
}

// load keeps the proxy in use if the file cannot be read.
func (e *egress) load(path string) error {
	saved, err := readVersioned[savedEgress](path)
	if saved != nil {
		e.fromFile.Store(new((&httpproxy.Config{HTTPProxy: saved.HTTPProxy, HTTPSProxy: saved.HTTPSProxy, NoProxy: saved.NoProxy}).ProxyFunc()))
	} else if err == nil {
		e.fromFile.Store(nil)
	}
	return err
}

func (e *egress) choose(r *http.Request) (*url.URL, error) {
	if choose := e.fromFile.Load(); choose != nil {
		return (*choose)(r.URL)
	}
	return http.ProxyFromEnvironment(r)
}
