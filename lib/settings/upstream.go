package settings

import (
	"errors"
	"strings"

	"example.com/registry/lib/address"
	"example.com/registry/lib/api/v1alpha1"
)

// LicenseUser is the account that a licence key is the password of.
const LicenseUser = "license-token"

// Primary is the source of the primary image set.
type Primary struct {
	Upstream *Upstream `json:"upstream,omitempty"`
}

// Upstream is a registry and its mirrors.
type Upstream struct {
	Registry
	Mirrors []Registry `json:"mirrors,omitempty"`
}

// Registry is an address and a login.
type Registry struct {
	v1alpha1.Address
	Auth *Auth `json:"auth,omitempty"`
}

// Auth is a licence, or a user name with a password.
type Auth struct {
	License  string `json:"license,omitempty"`
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
}

func (r Registry) toAPI() v1alpha1.Registry {
	registry := v1alpha1.Registry{Address: r.Address}
	if r.Auth != nil {
		registry.Auth = &v1alpha1.Credentials{Username: r.Auth.Username, Password: r.Auth.Password}
	}
	return registry
}

func fromAPI(r v1alpha1.Registry) Registry {
	registry := Registry{Address: r.Address}
	if r.Auth != nil {
		registry.Auth = &Auth{Username: r.Auth.Username, Password: r.Auth.Password}
	}
	return registry
}

// resolveLicense turns a licence into the login that it stands for.
func (a *Auth) resolveLicense() error {
	if a == nil {
		return nil
	}
	license, named, secured := address.Trim(a.License), address.Trim(a.Username) != "", strings.Trim(a.Password, "\r\n") != ""
	switch {
	case license != "" && (named || secured):
		return errors.New("give either license, or username and password")
	case named != secured:
		return errors.New("username and password go together")
	case license != "":
		*a = Auth{Username: LicenseUser, Password: license}
	}
	return nil
}
