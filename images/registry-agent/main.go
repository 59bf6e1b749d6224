// Command registry-agent serves a node's image pulls.
package main

import (
	"context"
	"log/slog"
	"os"

	"example.com/registry/lib/agent"
)

// version is set when the image is built.
var version = "dev"

func main() { agent.Main(run) }

func run(ctx context.Context, logger *slog.Logger) error {
	config := agent.Config{Logger: logger}
	if err := agent.ParseFlags("registry-agent", os.Args[1:], config.AddFlags); err != nil {
		return err
	}
	if err := config.Validate(); err != nil {
		return err
	}
	logger.Info("starting", "version", version)
	return agent.Run(ctx, config)
}
