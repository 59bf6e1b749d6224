package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"example.com/registry/lib/admin"
	"example.com/registry/lib/platform"
)

const defaultPublishPort = 5055

func publishCommand(s *session) *cobra.Command {
	var port uint16
	command := &cobra.Command{
		Use:   "publish [-- COMMAND...]",
		Short: "Open a push address on this machine, through the API server",
		Long: `Open a push address on this machine, through the API server.

It is plain HTTP on loopback, follows the store's leader, and wants the push account. With a command it lasts
as long as that, and gives it the account in D8_MIRROR_REGISTRY_LOGIN and D8_MIRROR_REGISTRY_PASSWORD and the
address in PUSH_ADDRESS. Without one it prints the address and lasts until it is interrupted.`,
		Example: fmt.Sprintf(`  kubectl registry publish -- d8 mirror push ./bundle 127.0.0.1:%d/system/deckhouse --insecure`, defaultPublishPort),
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return errors.New("put -- before the command to run")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return s.publish(command.Context(), port, args) },
	}
	command.Flags().Uint16Var(&port, "port", defaultPublishPort, "The port on 127.0.0.1; zero picks a free one")
	return command
}

func (s *session) publish(ctx context.Context, port uint16, args []string) error {
	cluster, err := s.admin()
	if err != nil {
		return err
	}
	leader, err := cluster.OpenWritePort(ctx)
	if err != nil {
		return err
	}
	defer leader.Close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String())
	if err != nil {
		return fmt.Errorf("%w; choose another with --port", err)
	}
	address := listener.Addr().String() + "/" + platform.InClusterPath
	if len(args) > 0 {
		return s.publishFor(ctx, leader, listener, address, args)
	}
	if _, err := fmt.Fprintln(s.Out, address); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.say(fmt.Sprintf("Push there over plain HTTP as %s, until this is interrupted. The password comes from:\n"+
		"  kubectl -n %s get secret %s -o jsonpath='{.data.password}' | base64 -d", leader.Username, platform.Namespace, platform.PushSecret))
	return leader.Serve(ctx, listener)
}

func (s *session) publishFor(ctx context.Context, leader *admin.WritePort, listener net.Listener, address string, args []string) error {
	serving, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- leader.Serve(serving, listener) }()
	child := exec.CommandContext(ctx, args[0], args[1:]...)
	child.Stdin, child.Stdout, child.Stderr = s.In, s.Out, s.ErrOut
	child.Env = append(os.Environ(), "PUSH_ADDRESS="+address, "D8_MIRROR_REGISTRY_LOGIN="+leader.Username, "D8_MIRROR_REGISTRY_PASSWORD="+leader.Password)
	err := child.Run()
	stop()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		err = exitCode(exit.ExitCode())
	}
	return errors.Join(err, <-served)
}
