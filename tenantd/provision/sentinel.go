package provision

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// sentinelReading is the outcome of one poll of a Sentinel. It is never changed once made.
type sentinelReading struct {
	survey.Sentinel
	err error
}

// managedSentinel polls one Sentinel for a reconciler. It needs no worker: the only user that it writes is
// the same in every term, so a late write does no harm.
type managedSentinel struct {
	// These are fixed.
	reconciler *reconciler
	addr, name string
	access     engine.Access
	gateway    snapshot.User

	// This is shared with the reconciler.
	last atomic.Pointer[sentinelReading]

	// Only run uses these.
	client       valkey.Client
	aclUnsaved   bool
	saveFailures failureLog
}

// watchSentinels starts a goroutine for each of the cluster's Sentinels. The list is fixed for the term,
// since changing it ends the term.
func (rc *reconciler) watchSentinels(ctx context.Context, c store.Cluster) error {
	if c.Sentinel == nil {
		return nil
	}
	access, err := rc.Keyring.SentinelAdmin(c)
	if err != nil {
		return err
	}
	for _, addr := range c.Addrs {
		s := &managedSentinel{reconciler: rc, addr: addr, name: c.Sentinel.Name, access: access, gateway: rc.Keyring.Gateway(c)}
		rc.sentinels = append(rc.sentinels, s)
		rc.children.Go(func() { s.run(ctx) })
	}
	return nil
}

func (s *managedSentinel) run(ctx context.Context) {
	defer s.disconnect()
	log := s.reconciler.log.With("sentinel", s.addr)
	failures := failureLog{log: log, message: "cannot manage the Sentinel"}
	s.saveFailures = failureLog{log: log, message: "cannot save the Sentinel's users"}
	for {
		seen, err := s.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		failures.record(ctx, err)
		if err != nil {
			s.disconnect()
		}
		s.last.Store(&sentinelReading{seen, err})
		signal(s.reconciler.newReading)
		select {
		case <-time.After(s.reconciler.Interval):
		case <-ctx.Done():
			return
		}
	}
}

func (s *managedSentinel) poll(ctx context.Context) (_ survey.Sentinel, err error) {
	if s.client == nil {
		if s.client, err = survey.Dial(ctx, s.access, s.addr); err != nil {
			return survey.Sentinel{}, err
		}
	}
	readCtx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	// Reading comes first, so that no user is written to a server that is not a Sentinel.
	seen, err := survey.ReadSentinel(readCtx, s.client, s.addr, s.name)
	if err != nil {
		return seen, err
	}
	return seen, s.syncUser(ctx)
}

// syncUser lets gateways ask the Sentinel for the primary, and do nothing else there.
func (s *managedSentinel) syncUser(ctx context.Context) error {
	users, err := listUsers(ctx, s.client)
	if err != nil {
		return err
	}
	want := newRules(s.gateway, commandRules(strings.Fields(engine.SentinelGrants)))
	if users[s.gateway.Name] != want {
		// The user may be missing because the cluster has just been deleted.
		leaseCtx, cancel := context.WithTimeout(ctx, survey.Timeout)
		defer cancel()
		if err := s.reconciler.Store.CheckLease(leaseCtx, s.reconciler.lease); errors.Is(err, store.ErrLeaseLost) {
			return err
		}
		s.aclUnsaved = true
		if err := do(ctx, s.client, setUser(s.client, s.gateway.Name, want)).Error(); err != nil {
			return fmt.Errorf("ACL SETUSER: %w", err)
		}
		s.reconciler.usersWritten.WithLabelValues(s.reconciler.lease.Cluster).Inc()
	}
	if s.aclUnsaved {
		err := saveSentinelUsers(ctx, s.client)
		s.saveFailures.record(ctx, err)
		s.aclUnsaved = err != nil
	}
	return nil
}

func (s *managedSentinel) disconnect() {
	if s.client != nil {
		s.client.Close()
	}
	s.client = nil
}

// saveSentinelUsers writes a Sentinel's ACL file, and its configuration, which
// holds the users where there is no such file.
func saveSentinelUsers(ctx context.Context, client valkey.Client) error {
	if err := saveUsers(ctx, client); err != nil {
		return err
	}
	if err := do(ctx, client, client.B().Arbitrary("SENTINEL", "FLUSHCONFIG").Build()).Error(); err != nil {
		return fmt.Errorf("SENTINEL FLUSHCONFIG: %w", err)
	}
	return nil
}

// sentinelReadings returns every Sentinel in the form that the registry stores, and the readings of those
// that answer. tried is false until each has been polled.
func (rc *reconciler) sentinelReadings() (all []store.Node, answering []survey.Sentinel, tried bool) {
	tried = true
	for _, s := range rc.sentinels {
		record := store.Node{Addr: s.addr}
		switch r := s.last.Load(); {
		case r == nil:
			tried = false
		case r.err != nil:
			record.Problem = store.Storable(r.err.Error())
		default:
			record.ID, answering = r.RunID, append(answering, r.Sentinel)
		}
		all = append(all, record)
	}
	return all, answering, tried
}
