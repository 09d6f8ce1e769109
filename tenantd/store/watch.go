package store

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/time/rate"
)

const (
	// changedChannel announces a new version.
	changedChannel = "leasehold_changed"
	// progressedChannel announces that nodes or a gateway have caught up.
	progressedChannel = "leasehold_progressed"
	// recheckInterval bounds the delay from a lost notification.
	recheckInterval = 250 * time.Millisecond
	// Await checks up to awaitBurst times without delay, and after that at most once in each awaitInterval.
	awaitBurst    = 5
	awaitInterval = 25 * time.Millisecond
)

// signal wakes everyone who is waiting.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Changed returns a channel that closes at the next write by any tenantd.
// Take it before reading. It is only a hint, so also read on a timer.
func (s *Store) Changed() <-chan struct{} { return s.changed.wait() }

// Await returns once done reports true or fails, or ctx ends. It asks again
// whenever the registry changes or a cluster or gateway catches up.
func (s *Store) Await(ctx context.Context, done func() (bool, error)) error {
	// Every cluster and every gateway announces each write that it has applied. The limiter keeps that from costing a query
	// each.
	pace := rate.NewLimiter(rate.Every(awaitInterval), awaitBurst)
	for {
		time.Sleep(pace.Reserve().Delay())
		changed, progressed := s.changed.wait(), s.progressed.wait()
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-progressed:
		case <-time.After(recheckInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// listen keeps a connection on which Postgres announces writes and progress, until ctx ends.
func (s *Store) listen(ctx context.Context, log *slog.Logger) {
	for {
		conn, err := pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig)
		if err == nil {
			err = s.relay(ctx, conn)
			_ = conn.Close(ctx)
			// A standby refuses LISTEN. watchWritable logs that case.
			if ctx.Err() == nil && !ReadOnly(err) {
				log.Warn("lost the connection to Postgres; reconnecting", "error", err)
				s.pool.Reset() // Whatever broke this connection has broken the idle ones too.
			}
		}
		select {
		case <-time.After(recheckInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) relay(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, "LISTEN "+changedChannel+"; LISTEN "+progressedChannel); err != nil {
		return err
	}
	s.changed.raise() // Writes may have been made while nobody listened.
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if notification.Channel == changedChannel {
			s.changed.raise()
		} else {
			s.progressed.raise()
		}
	}
}
