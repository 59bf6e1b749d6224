// Command distribution is CNCF Distribution's registry without the cloud storage drivers.
//
// It has one addition: when RECORD_REQUESTS names a file, each request is appended to it before it is served.
package main

import (
	"net/http"
	_ "net/http/pprof"
	"os"

	"github.com/distribution/distribution/v3/configuration"
	"github.com/distribution/distribution/v3/registry"
	_ "github.com/distribution/distribution/v3/registry/auth/htpasswd"
	_ "github.com/distribution/distribution/v3/registry/auth/token"
	_ "github.com/distribution/distribution/v3/registry/proxy"
	_ "github.com/distribution/distribution/v3/registry/storage/driver/filesystem"

	"example.com/registry/tests/record"
)

func main() {
	if file := os.Getenv(record.FileVariable); file != "" {
		registry.RegisterHandler(func(_ *configuration.Configuration, next http.Handler) http.Handler {
			return record.Handler(file, next)
		})
	}
	if err := registry.RootCmd.Execute(); err != nil {
		os.Exit(1)
	}
}
