package provision

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// reading is the outcome of one look at a node. It is never changed once made.
type reading struct {
	survey.Node
	// err is set if the look failed. The rest is then from the last good one.
	err error
	// version is that of the plan whose users the node had before Node was read.
	// It is 0 where the node was only read.
	version int64
	// ahead says that the node has seen a later registry. It is up to date even with err.
	ahead bool
	// unnotified says that the plan needs keyspace notifications, which cannot be turned on until the nodes' own setting is saved.
	unnotified bool
	// pinned lists the databases of other registries' tenants.
	pinned []int
	// worker may change the node.
	worker snapshot.User
}

// good reports whether the node has been looked at, and answered last time.
func (r *reading) good() bool { return r != nil && r.err == nil }

// node looks after one node for a keeper.
type node struct {
	// Fixed.
	keeper *keeper
	addr   string
	stop   context.CancelFunc
	wake   chan struct{}

	// Shared with the keeper.
	last     atomic.Pointer[reading]
	wantView atomic.Bool

	// Owned by run.
	admin, working valkey.Client
	worker         snapshot.User
	commands       map[string]bool // of an external node
	users          map[string]rules
	known          store.Mark // the last that was found in the registry
	ahead          bool
	audited        time.Time
	unsaved        bool
	notifying      engine.Events // what was last set
	saveFailures   failureLog
	ownersFailures failureLog
	// unsanitized says that the node does not check RESTORE payloads, and cannot be made to.
	unsanitized      bool
	sanitizeFailures failureLog
}

func (n *node) run(ctx context.Context) {
	defer n.disconnect()
	log := n.keeper.log.With("node", n.addr)
	failures := failureLog{log: log, message: "cannot manage the node"}
	n.saveFailures = failureLog{log: log, message: "cannot save the node's ACL file"}
	n.ownersFailures = failureLog{log: log, message: "cannot record whose each database is, so new tenants' keys will not survive a restart from a dump"}
	n.sanitizeFailures = failureLog{log: log, message: "cannot have the node check RESTORE payloads, so tenants are denied RESTORE there"}
	for {
		r, err := n.look(ctx)
		if ctx.Err() != nil {
			return
		}
		failures.note(ctx, err)
		if err != nil {
			n.disconnect()
			if last := n.last.Load(); last != nil {
				r = *last
			}
			r.err = err
		}
		r.ahead = n.ahead
		n.last.Store(&r)
		nudge(n.keeper.progress)
		rest := n.keeper.Interval
		if err == nil {
			rest = n.keeper.spaced(1, lookedTogether)
		}
		select {
		case <-n.wake:
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) look(ctx context.Context) (r reading, err error) {
	if n.admin == nil {
		if n.admin, err = survey.Dial(ctx, n.keeper.admin, n.addr); err != nil {
			return reading{}, err
		}
	}
	if n.keeper.external && n.commands == nil {
		ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
		defer cancel()
		if n.commands, err = engine.Commands(ctx, n.admin); err != nil {
			return reading{}, err
		}
	}
	plan := n.keeper.plan.Load()
	claimed, err := n.claim(ctx, plan)
	if claimed {
		err = n.syncUsers(ctx, plan)
	}
	if err != nil {
		return reading{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	if r.Node, err = survey.Read(ctx, n.admin, n.addr); err != nil {
		return reading{}, err
	}
	if last := n.last.Load(); last.good() && last.RunID != r.RunID {
		// It restarted between two looks, perhaps from an old ACL file.
		n.disconnect()
		n.last.Store(nil)
		return n.look(ctx)
	}
	if claimed {
		if err := n.syncNotifications(ctx, plan, r.Notifications()); err != nil {
			return reading{}, err
		}
		r.version, r.worker, r.unnotified = plan.version, n.worker, plan.notifies != "" && plan.ownNotifications == nil
	}
	if r.Kind == snapshot.KindCluster && n.wantView.Swap(false) {
		view, err := n.keeper.admin.ClusterNodes(ctx, n.admin, n.addr)
		if err != nil {
			return reading{}, err
		}
		n.keeper.offerView(view)
	}
	r.pinned = n.pinned()
	return r, nil
}

// disconnect drops the connections, and what was known through them.
func (n *node) disconnect() {
	for _, client := range []valkey.Client{n.admin, n.working} {
		if client != nil {
			client.Close()
		}
	}
	n.admin, n.working, n.users, n.commands = nil, nil, nil, nil
}

// access returns the way to sign in to a database as a worker.
func (k *keeper) access(worker snapshot.User, database int) engine.Access {
	return k.admin.As(worker, database)
}
