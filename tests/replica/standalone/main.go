// Command standalone is a replica without Kubernetes, for tests that kill or measure one. Its
// argument is a JSON file of replica.Settings.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"example.com/registry/lib/cache"
	"example.com/registry/lib/serve"
	"example.com/registry/lib/store"
	"example.com/registry/lib/upstream"
	"example.com/registry/tests/replica"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: standalone SETTINGS")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(file string) (err error) {
	var settings replica.Settings
	encoded, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(encoded, &settings); err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(settings.Cert, settings.Key)
	if err != nil {
		return err
	}
	s, err := store.Open(store.Options{Path: settings.Path, Limits: store.Limits{Budget: settings.Budget, Reserve: new(int64)}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	through := cache.New(s, cache.Options{})
	if settings.Upstream != nil {
		client, err := upstream.New(*settings.Upstream, upstream.Options{})
		if err != nil {
			return err
		}
		through.SetSources(cache.Sources{Upstream: upstream.NewGroup([][]*upstream.Client{{client}}, upstream.GroupOptions{})})
	}
	server := serve.New(serve.Options{Store: s, Cache: through})
	server.Configure(replica.Config(certificate, settings.CA))

	// The write listener comes last, since it is what Launch waits for.
	var listeners []net.Listener
	for _, address := range []string{settings.Profile, settings.Read, settings.Write} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		listeners = append(listeners, listener)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	go s.Run(ctx)
	go func() { log.Print(http.Serve(listeners[0], nil)) }()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(ctx, serve.Read, listeners[1]) })
	group.Go(func() error { return server.Serve(ctx, serve.Write, listeners[2]) })
	return group.Wait()
}
