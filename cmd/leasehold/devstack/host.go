// Package devstack runs Leasehold and the servers it needs as child processes
// on 127.0.0.1, for `leasehold dev`, the tests and the benchmarks alike.
//
// Everything is started through a Host, and closing the Host stops it all. On
// Linux the children also end when their parent dies without closing it.
package devstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// patience bounds every wait for a server. It is far longer than one needs on
// an idle machine, because tests share theirs with compilers.
const patience = 60 * time.Second

// Host owns a folder, and the processes and ports taken through it.
type Host struct {
	// PostgresTemplate, unless nil, returns a stopped server. New ones then start from a
	// copy of its data and have its password, which is far quicker than initdb.
	PostgresTemplate func() (*Postgres, error)

	dir    string
	onExit func(*Process, *os.ProcessState)

	mu        sync.Mutex
	closed    bool
	processes []*Process
	held      []io.Closer
	counts    map[string]int
}

// NewHost returns a Host that keeps its files in dir, creating that if needed.
// onExit, which may be nil, is told of each process that ends unasked.
func NewHost(dir string, onExit func(*Process, *os.ProcessState)) (*Host, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(filepath.Join(dir, "logs"), 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("make the stack's folder: %w", err)
	}
	return &Host{dir: dir, onExit: onExit, counts: map[string]int{}}, nil
}

// Dir returns the absolute path of the Host's folder.
func (h *Host) Dir() string { return h.dir }

// Processes returns every process started so far, running or not.
func (h *Host) Processes() []*Process {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.processes)
}

// Close stops every process, the newest first, and frees the ports. It leaves
// the folder in place.
func (h *Host) Close() error {
	h.mu.Lock()
	processes, held := h.processes, h.held
	h.closed, h.held = true, nil
	h.mu.Unlock()

	var errs []error
	for _, process := range slices.Backward(processes) {
		errs = append(errs, process.retire())
	}
	for _, resource := range slices.Backward(held) {
		errs = append(errs, resource.Close())
	}
	return errors.Join(errs...)
}

// hold keeps resource open until the Host closes.
func (h *Host) hold(resource io.Closer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = append(h.held, resource)
}

// nextName returns kind-1, kind-2 and so on.
func (h *Host) nextName(kind string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[kind]++
	return fmt.Sprintf("%s-%d", kind, h.counts[kind])
}

// await polls check until it succeeds. On giving up it reports check's last error.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := check(ctx)
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(25*time.Millisecond)))
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("wait for %s: %w: %w", what, ctx.Err(), last)
	default:
		return fmt.Errorf("wait for %s: %w", what, last)
	}
}
