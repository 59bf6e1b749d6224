// Command registry-agent serves a node's image pulls. "install" and "clean" put it on a node and take it off,
// and "metrics" publishes the metrics of the node's programs.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"example.com/registry/lib/agent"
	"example.com/registry/lib/metricsgate"
	"example.com/registry/lib/nodeinstall"
)

// version is set when the image is built.
var version = "dev"

const (
	// gcPercent suits a heap of long-lived buffers, to which streaming adds almost no garbage.
	gcPercent = 10
	// maxProcessors move several GB/s. Each one more would add its own caches to the agent's memory.
	maxProcessors = 4
)

// stayLean tunes the runtime for a program that runs on every node.
func stayLean() {
	runtime.MemProfileRate = 0
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), maxProcessors))
	}
}

func main() {
	stayLean()
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, logger, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, pflag.ErrHelp) {
		logger.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, logger *slog.Logger, args []string) error {
	command := "serve"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, args = args[0], args[1:]
	}
	config := nodeinstall.Config{Config: agent.Config{Logger: logger}}
	flags := pflag.NewFlagSet("registry-agent [serve|install|clean|metrics]", pflag.ContinueOnError)
	start, validate := nodeinstall.Install, func() error { return config.Validate() }
	switch command {
	case "serve":
		config.Config.AddFlags(flags)
		start = func(ctx context.Context, config nodeinstall.Config) error { return agent.Run(ctx, config.Config) }
	case "install":
		config.AddFlags(flags)
	case "clean":
		config.AddFlags(flags)
		start = nodeinstall.Clean
	case "metrics":
		var gate metricsgate.Config
		gate.AddFlags(flags)
		validate = func() error { return nil }
		start = func(ctx context.Context, _ nodeinstall.Config) error { return metricsgate.Run(ctx, gate, logger) }
	default:
		return fmt.Errorf("unknown command %q: use serve, install, clean or metrics", command)
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err := validate(); err != nil {
		return err
	}
	logger.Info("starting", "command", command, "version", version)
	return start(ctx, config)
}
