// Command registry-syncer runs one replica of the store.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"example.com/registry/lib/syncer"
)

var version = "dev"

func main() {
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if err := run(log); err != nil && !errors.Is(err, pflag.ErrHelp) {
		log.Error("registry-syncer failed", "error", err)
		os.Exit(1)
	}
}

func run(log *slog.Logger) error {
	options, err := syncer.ParseFlags(os.Args[1:])
	if err != nil {
		return err
	}
	options.Log = log
	// client-go's election logs each poll that does not win. lib/lease logs what matters.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log.Info("registry-syncer starting", "version", version)
	replica, err := syncer.New(options)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	return replica.Run(ctx)
}
