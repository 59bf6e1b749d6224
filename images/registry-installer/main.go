// Command registry-installer does what a node needs beside the agent. "install" and "clean" put the agent on the
// node and take it off, and "metrics" publishes the metrics of the node's programs.
//
// It ships in the syncer's image. A kubelet that has pulled an image with a pod's pull secret may refuse it to
// pods without that secret, and the agent's static pod can have none.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"example.com/registry/lib/agent"
	"example.com/registry/lib/metricsgate"
	"example.com/registry/lib/nodeinstall"
)

// version is set when the image is built.
var version = "dev"

var errUsage = errors.New("the first argument must be install, clean or metrics")

func main() { agent.Main(run) }

func run(ctx context.Context, logger *slog.Logger) error {
	if len(os.Args) < 2 {
		return errUsage
	}
	command, args := os.Args[1], os.Args[2:]
	name := "registry-installer " + command
	onNode := func(start func(context.Context, nodeinstall.Config) error) error {
		config := nodeinstall.Config{Config: agent.Config{Logger: logger}}
		if err := agent.ParseFlags(name, args, config.AddFlags); err != nil {
			return err
		}
		if err := config.Validate(); err != nil {
			return err
		}
		return start(ctx, config)
	}
	logger.Info("starting", "command", command, "version", version)
	switch command {
	case "install":
		return onNode(nodeinstall.Install)
	case "clean":
		return onNode(nodeinstall.Clean)
	case "metrics":
		var config metricsgate.Config
		if err := agent.ParseFlags(name, args, config.AddFlags); err != nil {
			return err
		}
		return metricsgate.Run(ctx, config, logger)
	}
	return errUsage
}
