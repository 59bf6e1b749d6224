package upstream

import "strings"

// challenge is a WWW-Authenticate offer. Its scheme is "basic", "bearer" or, for none, empty.
type challenge struct {
	scheme, realm, service, scope string
}

// parseChallenges picks Bearer over Basic, from headers that may each hold several offers.
func parseChallenges(headers []string) challenge {
	var basic, bearer challenge
	var current *challenge
	for _, item := range splitUnquoted(strings.Join(headers, ","), ",") {
		word, rest, _ := strings.Cut(strings.TrimSpace(item), " ")
		if word != "" && !strings.Contains(word, "=") && !strings.HasPrefix(strings.TrimSpace(rest), "=") {
			switch item = rest; strings.ToLower(word) {
			case "basic":
				basic.scheme, current = "basic", nil
			case "bearer":
				bearer.scheme, current = "bearer", &bearer
			default:
				current = nil
			}
		}
		if current != nil {
			name, value, _ := strings.Cut(item, "=")
			current.set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	if bearer.scheme != "" {
		return bearer
	}
	return basic
}

func (c *challenge) set(name, value string) {
	switch strings.ToLower(name) {
	case "realm":
		c.realm = value
	case "service":
		c.service = value
	case "scope":
		c.scope = value
	}
}

// splitUnquoted splits at any of the separators outside quotes, and removes the quoting.
func splitUnquoted(s, separators string) []string {
	var items []string
	var item strings.Builder
	quoted, escaped := false, false
	for _, r := range s {
		switch {
		case escaped:
			item.WriteRune(r)
			escaped = false
		case r == '\\' && quoted:
			escaped = true
		case r == '"':
			quoted = !quoted
		case !quoted && strings.ContainsRune(separators, r):
			items = append(items, item.String())
			item.Reset()
		default:
			item.WriteRune(r)
		}
	}
	return append(items, item.String())
}
