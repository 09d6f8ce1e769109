package devstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// stopGrace is how long a process has to stop before it is killed.
const stopGrace = 10 * time.Second

// Program says how to run a child process.
type Program struct {
	// Name is unique within the Host, and names the log.
	Name string
	// Args starts with the path of the executable.
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Ready, unless nil, is polled after each start until it succeeds.
	Ready func(context.Context) error

	dir   string
	user  *syscall.Credential
	files []*os.File
	// finishes marks a program that is meant to end by itself.
	finishes bool
	// stopSignal defaults to SIGTERM, and orphanSignal to SIGKILL.
	stopSignal, orphanSignal syscall.Signal
}

// Process is a child that can be stopped and started again.
type Process struct {
	program Program
	logPath string
	onExit  func(*Process, *os.ProcessState)
	current atomic.Pointer[run]

	// mu orders starts with the Host's closing.
	mu      sync.Mutex
	retired bool
}

// run is one life of a Process.
type run struct {
	cmd      *exec.Cmd
	expected atomic.Bool
	// done is closed once the process has been reaped.
	done chan struct{}
}

func (r *run) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Run starts a program and waits until it is ready.
func (h *Host) Run(ctx context.Context, program Program) (*Process, error) {
	p := &Process{program: program, logPath: filepath.Join(h.dir, "logs", program.Name+".log"), onExit: h.onExit}
	h.mu.Lock()
	p.retired = h.closed
	h.processes = append(h.processes, p)
	h.mu.Unlock()
	if err := p.Restart(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// Name returns the name of the process's Program.
func (p *Process) Name() string { return p.program.Name }

// LogPath returns the file that has the output of all its runs.
func (p *Process) LogPath() string { return p.logPath }

// PID returns the process id of the latest run.
func (p *Process) PID() int { return p.current.Load().cmd.Process.Pid }

// Running reports whether the latest run has yet to end.
func (p *Process) Running() bool {
	r := p.current.Load()
	return r != nil && !r.ended()
}

// Wait waits for the latest run to end, and says how it did.
func (p *Process) Wait(ctx context.Context) (*os.ProcessState, error) {
	r := p.current.Load()
	select {
	case <-r.done:
		return r.cmd.ProcessState, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for %s to end: %w", p.Name(), ctx.Err())
	}
}

// Pause freezes the process with SIGSTOP.
func (p *Process) Pause() error { return p.signal(p.current.Load(), syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.signal(p.current.Load(), syscall.SIGCONT) }

// Kill ends the process with SIGKILL, and returns once it is gone.
func (p *Process) Kill() error { return p.end(syscall.SIGKILL) }

// Stop asks the process to shut down, and returns once it is gone. One that
// takes too long is killed, and that is an error.
func (p *Process) Stop() error { return p.end(cmp.Or(p.program.stopSignal, syscall.SIGTERM)) }

// Restart stops the process if it is running, starts it again with the same
// arguments and ports, and waits until it is ready.
func (p *Process) Restart(ctx context.Context) error {
	if err := p.Stop(); err != nil {
		return err
	}
	r, err := p.start()
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Name(), err)
	}
	if p.program.Ready == nil {
		return nil
	}
	return await(ctx, p.Name(), func(ctx context.Context) error {
		if r.ended() {
			return backoff.Permanent(fmt.Errorf("it ended (%s), and %s closes with:\n%s", r.cmd.ProcessState, p.logPath, p.LogTail(8)))
		}
		return p.program.Ready(ctx)
	})
}

// LogTail returns the last lines of the process's output.
func (p *Process) LogTail(count int) string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

func (p *Process) start() (*run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired {
		return nil, errors.New("its host is closed")
	}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own copy

	cmd := exec.Command(p.program.Args[0], p.program.Args[1:]...)
	cmd.Env = append(os.Environ(), p.program.Env...)
	cmd.Dir, cmd.ExtraFiles = p.program.dir, p.program.files
	cmd.Stdout, cmd.Stderr = log, log
	// In a group of its own, the child does not hear Ctrl-C out of turn.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: p.program.user}
	signalWhenOrphaned(cmd.SysProcAttr, cmp.Or(p.program.orphanSignal, syscall.SIGKILL))

	r := &run{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go p.supervise(r, started)
	return r, <-started
}

func (p *Process) supervise(r *run, started chan<- error) {
	// Linux counts a child as orphaned when the thread that forked it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := r.cmd.Start(); err != nil {
		started <- err
		return
	}
	p.current.Store(r)
	started <- nil
	_ = r.cmd.Wait() // ProcessState has the outcome
	unasked := !r.expected.Load() && !p.program.finishes
	close(r.done)
	if unasked && p.onExit != nil {
		p.onExit(p, r.cmd.ProcessState)
	}
}

func (p *Process) signal(r *run, signal syscall.Signal) error {
	if err := r.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("signal %s: %w", p.Name(), err)
	}
	return nil
}

func (p *Process) end(signal syscall.Signal) error {
	r := p.current.Load()
	if r == nil {
		return nil
	}
	r.expected.Store(true)
	// A paused process acts on the first signal only after the second.
	for _, signal := range []syscall.Signal{signal, syscall.SIGCONT} {
		if err := p.signal(r, signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
	}
	select {
	case <-r.done:
		return nil
	case <-time.After(stopGrace):
		_ = p.signal(r, syscall.SIGKILL) // fails only if it has just ended
		<-r.done
		return fmt.Errorf("%s did not stop within %s, and was killed", p.Name(), stopGrace)
	}
}

// retire stops the process for good.
func (p *Process) retire() error {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	return p.Stop()
}
