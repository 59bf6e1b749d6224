package address

import (
	"errors"
	"fmt"
	"strings"

	"example.com/registry/lib/api/v1alpha1"
	"example.com/registry/lib/oci"
)

// cleanCredentials resolves either form to a user name and password. Empty ones become nil.
func cleanCredentials(typed *v1alpha1.Credentials) (*v1alpha1.Credentials, error) {
	if typed == nil {
		return nil, nil
	}
	username, password := typed.Username, typed.Password
	if encoded := Trim(typed.Auth); encoded != "" {
		var err error
		if username, password, err = oci.DecodeLogin(encoded); err != nil {
			return nil, fmt.Errorf("auth: %w", err)
		}
	}
	// A line ending is an accident of echo or of a YAML block. Spaces may be part of a password.
	username, password = Trim(username), strings.TrimRight(password, "\r\n")
	switch {
	case strings.Contains(username, ":"):
		return nil, errors.New("username: cannot hold a colon")
	case username == "" && password == "":
		return nil, nil
	}
	return &v1alpha1.Credentials{Username: username, Password: password}, nil
}

// FormsAgree reports whether credentials that are given in both forms name the same login.
func FormsAgree(typed *v1alpha1.Credentials) bool {
	if typed == nil || Trim(typed.Auth) == "" {
		return true
	}
	plain, err := cleanCredentials(&v1alpha1.Credentials{Username: typed.Username, Password: typed.Password})
	if plain == nil {
		return err == nil
	}
	encoded, _ := cleanCredentials(typed)
	return encoded != nil && *encoded == *plain
}
