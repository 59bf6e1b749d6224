package settings

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/registry/lib/address"
)

// Proxy is an HTTP proxy between the cluster and its registries.
type Proxy struct {
	HTTPProxy  string   `json:"httpProxy,omitempty"`
	HTTPSProxy string   `json:"httpsProxy,omitempty"`
	NoProxy    []string `json:"noProxy,omitempty"`
}

func (p *Proxy) clean() (err error) {
	if p.HTTPProxy, err = cleanProxyURL(p.HTTPProxy); err != nil {
		return fmt.Errorf("proxy.httpProxy: %w", err)
	}
	if p.HTTPSProxy, err = cleanProxyURL(p.HTTPSProxy); err != nil {
		return fmt.Errorf("proxy.httpsProxy: %w", err)
	}
	p.NoProxy = strings.Fields(strings.ReplaceAll(strings.Join(p.NoProxy, " "), ",", " "))
	return nil
}

func cleanProxyURL(typed string) (string, error) {
	const encodeHint = "in a password, write # as %23, / as %2F, ? as %3F and % as %25"
	if typed = address.Trim(typed); typed == "" {
		return "", nil
	}
	parsed, err := url.Parse(typed)
	if err != nil || parsed.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, parsed.Scheme) {
		return "", errors.New("is not a URL such as http://proxy.example.com:3128; " + encodeHint)
	}
	// In http://user:123#abc@proxy the host would be user:123, and errors would show it.
	if strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return "", errors.New("has an @ after its host; " + encodeHint)
	}
	return strings.TrimSuffix(parsed.String(), "/"), nil
}
