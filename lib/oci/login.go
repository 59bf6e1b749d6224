package oci

import (
	"encoding/base64"
	"errors"
	"strings"
)

// EncodeLogin returns base64("user:password"), as in a Basic header and in a Docker configuration.
func EncodeLogin(username, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
}

// DecodeLogin splits at the first colon. White space and padding do not matter, and an empty text is no login.
func DecodeLogin(encoded string) (username, password string, err error) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(encoded), ""), "="))
	username, password, found := strings.Cut(string(decoded), ":")
	if err != nil || !found && strings.TrimSpace(encoded) != "" {
		return "", "", errors.New(`is not base64("user:password")`)
	}
	return username, password, nil
}

// BasicAuthorization returns the Authorization header for a user name and password.
func BasicAuthorization(username, password string) string {
	return "Basic " + EncodeLogin(username, password)
}
