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
	// sawLaterRegistry says that the node has seen a later registry. It is up to date even with err.
	sawLaterRegistry bool
	// notificationsPending says that the plan needs keyspace notifications, which cannot be turned on until the nodes' own setting is saved.
	notificationsPending bool
	// foreignDatabases lists the databases of other registries' tenants.
	foreignDatabases []int
	// worker may change the node.
	worker snapshot.User
}

// ok reports whether the node has been looked at, and answered last time.
func (r *reading) ok() bool { return r != nil && r.err == nil }

// managedNode looks after one node for a reconciler.
type managedNode struct {
	// Fixed.
	reconciler *reconciler
	addr       string
	stop       context.CancelFunc
	wake       chan struct{}

	// Shared with the reconciler.
	last         atomic.Pointer[reading]
	wantTopology atomic.Bool

	// Owned by run.
	adminConn, workerConn valkey.Client
	worker                snapshot.User
	commands              map[string]bool // of an external node
	users                 map[string]rules
	knownMark             store.Mark // the last that was found in the registry
	sawLaterRegistry      bool
	audited               time.Time
	aclUnsaved            bool
	lastNotifications     engine.Events // what was last set
	saveFailures          failureLog
	ownersFailures        failureLog
	// unsanitized says that the node does not check RESTORE payloads, and cannot be made to.
	unsanitized      bool
	sanitizeFailures failureLog
}

func (n *managedNode) run(ctx context.Context) {
	defer n.disconnect()
	log := n.reconciler.log.With("node", n.addr)
	failures := failureLog{log: log, message: "cannot manage the node"}
	n.saveFailures = failureLog{log: log, message: "cannot save the node's ACL file"}
	n.ownersFailures = failureLog{log: log, message: "cannot record whose each database is, so new tenants' keys will not survive a restart from a dump"}
	n.sanitizeFailures = failureLog{log: log, message: "cannot have the node check RESTORE payloads, so tenants are denied RESTORE there"}
	for {
		r, err := n.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		failures.record(ctx, err)
		if err != nil {
			n.disconnect()
			if last := n.last.Load(); last != nil {
				r = *last
			}
			r.err = err
		}
		r.sawLaterRegistry = n.sawLaterRegistry
		n.last.Store(&r)
		signal(n.reconciler.newReading)
		rest := n.reconciler.Interval
		if err == nil {
			rest = n.reconciler.scaledInterval(1, fullRatePollNodes)
		}
		select {
		case <-n.wake:
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
	}
}

func (n *managedNode) poll(ctx context.Context) (r reading, err error) {
	if n.adminConn == nil {
		if n.adminConn, err = survey.Dial(ctx, n.reconciler.admin, n.addr); err != nil {
			return reading{}, err
		}
	}
	if n.reconciler.external && n.commands == nil {
		ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
		defer cancel()
		if n.commands, err = engine.Commands(ctx, n.adminConn); err != nil {
			return reading{}, err
		}
	}
	plan := n.reconciler.plan.Load()
	claimed, err := n.acquire(ctx, plan)
	if claimed {
		err = n.syncUsers(ctx, plan)
	}
	if err != nil {
		return reading{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	if r.Node, err = survey.Read(ctx, n.adminConn, n.addr); err != nil {
		return reading{}, err
	}
	if last := n.last.Load(); last.ok() && last.RunID != r.RunID {
		// It restarted between two looks, perhaps from an old ACL file.
		n.disconnect()
		n.last.Store(nil)
		return n.poll(ctx)
	}
	if claimed {
		if err := n.syncNotifications(ctx, plan, r.Notifications()); err != nil {
			return reading{}, err
		}
		r.version, r.worker, r.notificationsPending = plan.version, n.worker, plan.notifications != "" && plan.ownNotifications == nil
	}
	if r.Kind == snapshot.KindCluster && n.wantTopology.Swap(false) {
		view, err := n.reconciler.admin.ClusterNodes(ctx, n.adminConn, n.addr)
		if err != nil {
			return reading{}, err
		}
		n.reconciler.offerTopology(view)
	}
	r.foreignDatabases = n.foreignDatabases()
	return r, nil
}

// disconnect drops the connections, and what was known through them.
func (n *managedNode) disconnect() {
	for _, client := range []valkey.Client{n.adminConn, n.workerConn} {
		if client != nil {
			client.Close()
		}
	}
	n.adminConn, n.workerConn, n.users, n.commands = nil, nil, nil, nil
}

// access returns the way to sign in to a database as a worker.
func (rc *reconciler) access(worker snapshot.User, database int) engine.Access {
	return rc.admin.As(worker, database)
}
