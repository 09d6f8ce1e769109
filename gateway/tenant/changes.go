package tenant

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

const (
	// Each change is a write to the registry, which all tenants share. A gateway asks for up to
	// changeBurst of one tenant's at once, and then for one every changeEvery.
	changeBurst = 40
	changeEvery = 2 * time.Second
	// changePoll is the time between looks for the snapshot that has a change.
	changePoll = 2 * time.Millisecond
)

// ChangeFunc asks tenantd for a change. Its error is a *refusal.Error where tenantd has refused.
type ChangeFunc func(context.Context, snapshot.Change) error

// changes asks for what a tenant's commands need of the registry, one change at a time.
type changes struct {
	ask   ChangeFunc
	limit *rate.Limiter
	// lock holds a value during a change, and guards the fields below. Those record the last failure to get databases.
	lock     chan struct{}
	missed   []int
	missedAt time.Time
	missedBy *refusal.Error
}

func newChanges(ask ChangeFunc) *changes {
	return &changes{ask: ask, limit: rate.NewLimiter(rate.Every(changeEvery), changeBurst), lock: make(chan struct{}, 1)}
}

// OpenDatabases returns nil once the tenant has some databases. After a failure, it returns the same error until
// retryAfter has passed, so that clients which retry at once cost tenantd little. It blocks for up to
// snapshot.ChangeWait.
func (t *Tenant) OpenDatabases(ctx context.Context, indexes []int, retryAfter time.Duration) *refusal.Error {
	c := t.changes
	missing := func() []int { return slices.DeleteFunc(slices.Clone(indexes), t.keys().HasDatabase) }
	return c.exclusively(ctx, func(ctx context.Context) *refusal.Error {
		wanted := missing()
		if len(wanted) == 0 {
			return nil
		}
		if time.Since(c.missedAt) < retryAfter && slices.Equal(wanted, c.missed) {
			return c.missedBy
		}
		refused := t.change(ctx, snapshot.Change{Databases: wanted}, func() bool { return len(missing()) == 0 })
		if refused != nil && !errors.Is(ctx.Err(), context.Canceled) {
			c.missed, c.missedAt, c.missedBy = wanted, time.Now(), refused
		}
		return refused
	})
}

// SetNotifications changes the policy notify_keyspace_events. It blocks for up to snapshot.ChangeWait.
func (t *Tenant) SetNotifications(ctx context.Context, events engine.Events) *refusal.Error {
	letters := string(events.Canonical())
	inForce := func() bool { return t.Config().Policy.NotifyKeyspaceEvents == letters }
	if inForce() { // Many applications set it each time that they start, and they must start without tenantd.
		return nil
	}
	return t.changes.exclusively(ctx, func(ctx context.Context) *refusal.Error {
		if inForce() {
			return nil
		}
		refused := t.change(ctx, snapshot.Change{NotifyKeyspaceEvents: &letters}, inForce)
		if refused == nil {
			t.Events.Await(time.Now().Add(t.Config().Policy.Timeout()))
		}
		return refused
	})
}

func (c *changes) exclusively(ctx context.Context, work func(context.Context) *refusal.Error) *refusal.Error {
	ctx, cancel := context.WithTimeout(ctx, snapshot.ChangeWait)
	defer cancel()
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
		return work(ctx)
	case <-ctx.Done():
		return noControlPlane()
	}
}

// change asks tenantd for a change, and waits until this gateway has applied it.
func (t *Tenant) change(ctx context.Context, change snapshot.Change, applied func() bool) *refusal.Error {
	if t.changes.limit.Wait(ctx) != nil {
		return refusal.By(usage.GatewayLimit, refusal.Throttled, "the tenant's commands have changed its settings too often; the command did not run, so try again in a few seconds")
	}
	change.Tenant = t.Config().ID
	err := t.changes.ask(ctx, change)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	for ; err == nil && !applied(); err = ctx.Err() {
		time.Sleep(changePoll)
	}
	if err != nil && !applied() {
		t.log.Warn("cannot make a change that a tenant's command needs", "tenant", t.Config().Name, "error", err)
		return noControlPlane()
	}
	return nil
}

func noControlPlane() *refusal.Error {
	return refusal.NotNow(usage.ControlPlane, "the first use of a database, and a change of keyspace events, need Leasehold's control plane and all of the tenant's primaries, and the change was not made in time")
}
