package process_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/registry/tests/process"
)

func shell(t *testing.T, script string) process.Spec {
	return process.Spec{Name: "shell", Dir: t.TempDir(), Path: "/bin/sh", Args: []string{"-c", script}}
}

func TestAwaitReportsAnEarlyExitWithTheLog(t *testing.T) {
	p, err := process.Start(shell(t, "echo no such flag; exit 3"))
	require.NoError(t, err)
	err = p.Await(t.Context(), func(context.Context) error { return errors.New("not listening") })
	require.ErrorContains(t, err, "exit code 3")
	require.ErrorContains(t, err, "no such flag")
}

func TestDaemonRestartsUnlessHeldDown(t *testing.T) {
	spec := shell(t, "exec sleep 600")
	daemon, err := process.Supervise(spec)
	require.NoError(t, err)
	defer daemon.Stop(0)

	first, _ := daemon.Current()
	first.Kill()
	require.Equal(t, 137, first.ExitCode())
	require.NoError(t, process.Poll(t.Context(), func(context.Context) error {
		if _, restarts := daemon.Current(); restarts == 0 {
			return errors.New("not restarted")
		}
		return nil
	}))
	second, _ := daemon.Current()
	pid, err := os.ReadFile(filepath.Join(spec.Dir, "shell.pid"))
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(second.PID())+"\n", string(pid))

	require.NoError(t, daemon.Down())
	require.False(t, second.Running())
	daemon.Stop(0)
	held, err := process.Supervise(spec)
	require.NoError(t, err)
	defer held.Stop(0)
	run, _ := held.Current()
	require.Nil(t, run)
	require.NoError(t, held.Up())
	run, _ = held.Current()
	require.True(t, run.Running())
}
