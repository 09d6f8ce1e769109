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

// reading is the outcome of one poll of a node. It is never changed once made.
type reading struct {
	survey.Node
	// err is set if the poll failed. The other fields, except lacksUsers and sawLaterRegistry, are then
	// from the last poll that succeeded.
	err error
	// lacksUsers is true if the poll failed, and the node refuses the gateways' user too.
	lacksUsers bool
	// version is that of the plan whose users the node had before Node was read. It is 0 if the poll was
	// not allowed to change the node.
	version int64
	// sawLaterRegistry is true if the node has a version that the registry lacks.
	sawLaterRegistry bool
	// notificationsPending is true if the plan needs keyspace notifications, but they cannot be turned on
	// until the nodes' own setting has been saved in the registry.
	notificationsPending bool
	// foreignDatabases lists the databases that another registry has given to its tenants.
	foreignDatabases []int
	// worker is the user through which the node may be changed.
	worker snapshot.User
}

// ok reports whether the node has been polled, and answered the last time.
func (r *reading) ok() bool { return r != nil && r.err == nil }

// managedNode polls one node for a reconciler.
type managedNode struct {
	// These are fixed.
	reconciler *reconciler
	addr       string
	stop       context.CancelFunc
	wake       chan struct{}

	// These are shared with the reconciler.
	last atomic.Pointer[reading]
	// wantTopology asks the next poll to read CLUSTER NODES too.
	wantTopology atomic.Bool

	// Only run uses the rest.
	adminConn, workerConn valkey.Client
	worker                snapshot.User
	// commands has the commands that an external node knows. It is nil for any other node.
	commands map[string]bool
	// users caches the node's ACL users, and audited is when their rules were last read.
	users   map[string]rules
	audited time.Time
	// aclUnsaved is true while the node's users may differ from its ACL file.
	aclUnsaved bool
	// knownMark is the node's last mark that was found in the registry, and need not be looked up again.
	knownMark        store.Mark
	sawLaterRegistry bool
	// lastNotifications is the notification setting that this tenantd last gave the node.
	lastNotifications engine.Events
	// unsanitized is true if the node does not check RESTORE payloads, and cannot be made to.
	unsanitized bool

	saveFailures, ownersFailures, sanitizeFailures failureLog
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
			r.err, r.lacksUsers = err, !servesNobody(err) && n.refusesGateways(ctx)
		}
		r.sawLaterRegistry = n.sawLaterRegistry
		n.last.Store(&r)
		signal(n.reconciler.newReading)
		delay := n.reconciler.Interval
		if err == nil {
			delay = n.reconciler.scaledInterval(1, fullRatePollNodes)
		}
		select {
		case <-n.wake:
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}

// poll gives the node the plan's users and settings, if it may be changed, and then reads its state. The
// order matters: a database that the reading shows empty was empty after its users were written or deleted.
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
	acquired, err := n.acquire(ctx, plan)
	if acquired {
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
		// The node restarted between two polls, perhaps from an old ACL file.
		n.disconnect()
		n.last.Store(nil)
		return n.poll(ctx)
	}
	if acquired {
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

// refusesGateways reports whether the node refuses the gateways' user. A node that tenantd cannot manage still
// serves tenants if it got its users earlier, so tenantd's own failure does not show whether they are served.
func (n *managedNode) refusesGateways(ctx context.Context) bool {
	rc := n.reconciler
	client, err := survey.Dial(ctx, rc.access(rc.plan.Load().gateway, snapshot.LedgerDatabase), n.addr)
	if err == nil {
		client.Close()
	}
	return engine.ErrorCode(err) == "WRONGPASS"
}

// disconnect closes the connections, and forgets what was read through them.
func (n *managedNode) disconnect() {
	for _, client := range []valkey.Client{n.adminConn, n.workerConn} {
		if client != nil {
			client.Close()
		}
	}
	n.adminConn, n.workerConn, n.users, n.commands = nil, nil, nil, nil
}

// access returns the way to sign in to a database as a backend user.
func (rc *reconciler) access(user snapshot.User, database int) engine.Access {
	return rc.admin.As(user, database)
}
