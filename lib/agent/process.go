package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/pflag"
)

const (
	// gcPercent suits a heap of long-lived buffers, to which streaming adds almost no garbage.
	gcPercent = 10
	// maxProcessors move several GB/s. Each one more would add its own caches to the agent's memory.
	maxProcessors = 4
)

// Main is the process around a program that runs on every node. It keeps the runtime lean, and
// ends the context on a signal to stop.
func Main(run func(context.Context, *slog.Logger) error) {
	runtime.MemProfileRate = 0
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), maxProcessors))
	}
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, logger)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, pflag.ErrHelp) {
		logger.Error("stopped", "error", err)
		os.Exit(1)
	}
}

// ParseFlags reads a command line that may hold nothing but flags.
func ParseFlags(command string, args []string, addFlags func(*pflag.FlagSet)) error {
	flags := pflag.NewFlagSet(command, pflag.ContinueOnError)
	addFlags(flags)
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return nil
}
