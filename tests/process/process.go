// Package process runs the servers of tests and of the local cluster, with a log and a pid file each.
// They never outlive the process that started them.
package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// Spec describes a process.
type Spec struct {
	// Name and Dir place <Dir>/<Name>.log, which is appended to, and <Dir>/<Name>.pid.
	Name, Dir string
	Path      string
	Args      []string
	// Env is the whole environment: nothing is inherited, so that no proxy or kubeconfig of the user's leaks in.
	Env []string
}

func (s Spec) file(extension string) string {
	return filepath.Join(s.Dir, s.Name+extension)
}

// LogTail returns the end of the log, for error messages.
func (s Spec) LogTail() string {
	log, err := os.ReadFile(s.file(".log"))
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "\n")
}

// Process is one run of a program.
type Process struct {
	Spec
	StartedAt time.Time
	cmd       *exec.Cmd
	exited    chan struct{}
}

// Start runs the program once.
func Start(spec Spec) (*Process, error) {
	if err := os.MkdirAll(spec.Dir, 0o755); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(spec.file(".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append([]string{}, spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	// Its own process group keeps a terminal's Ctrl-C from it, so that the parent can stop things in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	p := &Process{Spec: spec, StartedAt: time.Now(), cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Name, err)
	}
	if err := renameio.WriteFile(spec.file(".pid"), []byte(strconv.Itoa(p.PID())+"\n"), 0o644); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// Pdeathsig fires when the starting thread ends, so that thread is held for the child's lifetime.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // ExitCode reports the outcome.
		close(p.exited)
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// ExitCode waits for the end and returns the code as a shell would: 128 plus the signal, if one ended it.
func (p *Process) ExitCode() int {
	<-p.exited
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal)
}

// Kill ends the process at once and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the process to end, kills it after the grace period, and waits for it.
func (p *Process) Stop(grace time.Duration) {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(grace):
		p.Kill()
	}
}

// Await polls until ready returns nil. If the process ends first, the error holds the end of its log.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("exit code %d", p.ExitCode()))
		case <-ctx.Done():
		}
	}()
	if err := Poll(ctx, ready); err != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.Name, err, p.LogTail())
	}
	return nil
}

// Patience bounds every wait for a condition. It is long because it must hold on a heavily loaded machine.
const Patience = 3 * time.Minute

// Poll calls check until it returns nil. When ctx ends or Patience runs out, it returns check's last complaint.
func Poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var complaint error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || complaint == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(complaint, context.Cause(ctx))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Listening is a readiness check that passes once an address accepts connections.
func Listening(network, address string) func(context.Context) error {
	return func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return connection.Close()
	}
}
