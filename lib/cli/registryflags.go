package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/util/cert"

	"example.com/registry/lib/seed"
)

const maxPasswordBytes = 16 << 10

// registryFlags name a registry and an account there. kubectl's own --username and --password are the cluster's.
type registryFlags struct {
	address       string
	username      string
	passwordStdin bool
	caFile        string
}

func (f *registryFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "registry", "", "Host and path under which the module's images lie")
	flags.StringVar(&f.username, "registry-username", "", "Account at the registry; the nodes pull with it")
	flags.BoolVar(&f.passwordStdin, "registry-password-stdin", false, "Read the account's password from standard input")
	flags.StringVar(&f.caFile, "registry-ca", "", "PEM file with the CA by which this machine trusts the registry")
}

func (f *registryFlags) registry(stdin io.Reader) (registry seed.Registry, err error) {
	if f.address != "" {
		if registry, err = seed.ParseRegistry(f.address); err != nil {
			return seed.Registry{}, err
		}
	}
	registry.Username = strings.TrimSpace(f.username)
	if (registry.Username != "") != f.passwordStdin {
		return seed.Registry{}, errors.New("--registry-username and --registry-password-stdin go together")
	}
	if f.passwordStdin {
		if registry.Password, err = readPassword(stdin); err != nil {
			return seed.Registry{}, err
		}
	}
	if f.caFile != "" {
		roots, err := cert.NewPool(f.caFile)
		if err != nil {
			return seed.Registry{}, fmt.Errorf("--registry-ca: %w", err)
		}
		registry.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
	}
	return registry, nil
}

// readPassword drops what editors and echo add around a password. Spaces are the password's own.
func readPassword(stdin io.Reader) (string, error) {
	typed, err := io.ReadAll(io.LimitReader(stdin, maxPasswordBytes+1))
	if err != nil {
		return "", err
	}
	if len(typed) > maxPasswordBytes {
		return "", fmt.Errorf("the password on standard input is longer than %d KiB", maxPasswordBytes>>10)
	}
	password := strings.TrimRight(strings.TrimPrefix(string(typed), "\ufeff"), "\r\n")
	if password == "" {
		return "", errors.New("standard input holds no password")
	}
	return password, nil
}
