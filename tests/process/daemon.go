package process

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"
)

// restartDelay keeps a program that fails at once from spinning.
const restartDelay = time.Second

// Daemon keeps a program running, as a kubelet would, except while <Dir>/<Name>.down exists.
type Daemon struct {
	Spec
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	current *Process
	starts  int
}

// Supervise starts the program, unless it is held down, and starts it again whenever it ends.
func Supervise(spec Spec) (*Daemon, error) {
	ctx, stop := context.WithCancel(context.Background())
	d := &Daemon{Spec: spec, stop: stop, done: make(chan struct{})}
	if err := d.revive(0); err != nil {
		stop()
		return nil, err
	}
	go d.watch(ctx)
	return d, nil
}

func (d *Daemon) watch(ctx context.Context) {
	defer close(d.done)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(200 * time.Millisecond):
		}
		if err := d.revive(restartDelay); err != nil {
			slog.Error("cannot restart a process", "name", d.Name, "error", err)
		}
	}
}

func (d *Daemon) revive(delay time.Duration) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil && (d.current.Running() || time.Since(d.current.StartedAt) < delay) {
		return nil
	}
	if _, err := os.Stat(d.file(".down")); err == nil {
		return nil
	}
	started, err := Start(d.Spec)
	if err != nil {
		return err
	}
	d.current = started
	d.starts++
	return nil
}

// Current returns the latest run, which may have ended, and the number of restarts before it.
// The run is nil if the program has been held down from the start.
func (d *Daemon) Current() (run *Process, restarts int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current, max(0, d.starts-1)
}

// Down kills the program and holds it down.
func (d *Daemon) Down() error {
	if err := os.WriteFile(d.file(".down"), nil, 0o644); err != nil {
		return err
	}
	if run, _ := d.Current(); run != nil {
		run.Kill()
	}
	return nil
}

// Up ends Down. The program has started when it returns, but may not be ready.
func (d *Daemon) Up() error {
	if err := os.Remove(d.file(".down")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.revive(0)
}

// Await is Process.Await on the current run.
func (d *Daemon) Await(ctx context.Context, ready func(context.Context) error) error {
	run, _ := d.Current()
	if run == nil {
		return errors.New(d.Name + " is held down")
	}
	return run.Await(ctx, ready)
}

// Stop ends the program for good and removes its pid file.
func (d *Daemon) Stop(grace time.Duration) {
	d.stop()
	<-d.done
	if run, _ := d.Current(); run != nil {
		run.Stop(grace)
	}
	_ = os.Remove(d.file(".pid"))
}
