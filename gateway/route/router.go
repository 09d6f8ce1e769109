package route

import (
	"math/rand/v2"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// BulkBytes is the size from which a command or a reply would hold up others on
// its connection.
const BulkBytes = 256 << 10

// Settings are what a Router needs to know of its client.
type Settings struct {
	// Task is what uses the router.
	Task *loop.Task
	// Input, if not nil, is the client's connection.
	Input *loop.Socket
	// Merging, if not nil, accounts for the replies that are held for merging.
	Merging *budget.Holder
	// Name is the tenant's, which replaces the backend user's name in errors.
	Name    string
	Version resp.Version
	// MaxReply bounds the replies that are held for merging.
	MaxReply int
	// Redirected, if not nil, is called for each call that is sent again.
	Redirected func()
	// Retries is nil where no call is to be tried again after a failure.
	Retries *RetryBudget
	// Replicas and Faults are nil on the gateway's own routers.
	Replicas *Replicas
	Faults   *fault.Injector
	// Housekeeping are pools like the router's own, whose user may run scripts whatever the policy.
	Housekeeping []*backend.ConnPool
	// Tracking is needed only for Track.
	Tracking Tracking
	// Succession is nil on a router that no migration can fence.
	Succession *Succession
	// Partial, if not nil, is called for each split command that fails in part.
	Partial func(writes bool)
	// Timer, if not nil, times every call that has no Timer of its own.
	Timer backend.Timer
	// Panicked, if not nil, is told of a panic over one of the router's replies, which
	// then goes no further. It must not block.
	Panicked func(cause any)
}

// Router sends one client's calls. Its Task uses it, on the loop or off it, and
// waiters are answered on that task's loop.
//
// Calls on a key stay in order because they take the same connection: a router
// chooses one to a node anew only when it has no call under way, and no write that
// timed out and may yet run. Four things could break that, and a new call waits for each:
//
//   - The topology changes: SET k is on its way to the old owner, which will
//     redirect it, and GET k would go straight to the new one.
//   - A call was rejected and has not yet been sent again.
//   - A Fragile call on the slot is under way: the node could reject MSET a b,
//     and then run the SET a that is already behind it.
//   - A read is under way on a replica, and the call is a write. Reads that follow
//     a write in a pipeline go to the primary.
type Router struct {
	// Fixed.
	Settings
	keys  *Map
	pools []*backend.ConnPool
	seed  int // for choosing among replicas

	// Only the router's task uses these.
	policy *snapshot.Policy
	until  time.Time // if not zero, the deadline of the calls that follow
	// Late is how much of their deadline the calls that follow have already used.
	Late time.Duration
	// Database is the index of the tenant's database that the calls that follow are in. Each
	// has its own connections, so a change must wait for the calls that those must not pass.
	Database int
	// Command is the name of the client's command that the calls that follow are for.
	Command string
	// Trouble, if not nil, records what goes wrong with the calls that follow. It must stay valid until they are
	// answered.
	Trouble *Trouble
	// Bulky says that the calls that follow are likely to have large replies.
	Bulky bool
	// Pace, if not nil, admits each Step.
	Pace Pace

	// The rest may be used only on the loop.

	views   []*backend.Topology // by which the calls under way were routed
	pending int                 // calls that are not yet answered
	// onReplicas counts those that may be on a replica, and writes those that may write.
	onReplicas, writes int
	fragile            fragileSet
	// These are serials of calls. serial is the last call's, and latest the first of those that were sent together with
	// it. latestWrite is the last write's, and earned the last that has been added to Retries.
	serial, latest, latestWrite, earned uint64
	// conns has the connection to each node that the pending calls took. bulk
	// says that they are those for large commands and replies.
	conns []chosenConn
	bulk  bool
	// overdue says that one of conns may hold a write that timed out.
	overdue bool
	// written has the nodes that have been sent writes.
	written []Target
	// lostWrite is latestWrite+1 as of the last LoseWritten, or 0.
	lostWrite uint64
	// behindWrite keeps reads off replicas while they may have reached the gateway before the client's last write was answered.
	behindWrite bool
	// suspended says that the task is waiting for calls. awaiting says that its loop counts it as a client with calls
	// under way.
	suspended, awaiting bool
	merging             int // bytes of replies held for merging

	// rejected counts the pending calls that a node has rejected. They are in parked until the recovery task sends them
	// again, and resent counts those of its present round. recovery is nil while there are none.
	rejected, resent int
	parked           []*Call
	recovery         *loop.Task
}

type chosenConn struct {
	pool *backend.ConnPool
	node string
	conn *backend.Conn
}

// NewRouter returns a router that reaches each of the map's clusters through the
// pool with the same index.
func NewRouter(keys *Map, pools []*backend.ConnPool, settings Settings) *Router {
	r := &Router{Settings: settings, keys: keys, pools: pools, seed: rand.IntN(1 << 16), views: make([]*backend.Topology, len(pools))}
	for i, cluster := range keys.Clusters {
		r.views[i] = cluster.Topology()
	}
	return r
}

// Map returns where the router's keys live.
func (r *Router) Map() *Map { return r.keys }

// Follow sets the policy for the calls that follow. It must come before the first.
func (r *Router) Follow(policy *snapshot.Policy) { r.policy = policy }

// Timeout returns the time within which each call is answered.
func (r *Router) Timeout() time.Duration { return r.policy.Timeout() }

// Spare returns how much longer the calls that follow can be kept waiting in the gateway. A quarter of the deadline is
// always left for the node.
func (r *Router) Spare() time.Duration { return max(0, r.Timeout()/4*3-r.Late) }

// Send starts a call. It may wait for earlier calls, and the call's deadline
// runs from when it is done waiting.
func (r *Router) Send(c *Call) {
	if !r.Task.IsOn() {
		r.Task.On(func() { r.Send(c) })
		return
	}
	r.awaitOrder(c)
	r.latest = r.serial + 1
	r.enter(c)
	r.dispatch(c)
}

// awaitOrder waits until a call cannot overtake an earlier one on its keys.
func (r *Router) awaitOrder(c *Call) {
	bulk := r.Bulky || len(c.Wire) > BulkBytes
	for {
		latest := r.keys.Clusters[c.To.Cluster].Topology()
		if r.pending == 0 {
			r.views[c.To.Cluster], r.bulk = latest, bulk
			r.ForgetConns()
			return
		}
		if r.views[c.To.Cluster] == latest && r.rejected == 0 && !r.fragile.blocks(c) && (r.bulk || !bulk) && (!c.Writes || r.onReplicas == 0) {
			return
		}
		r.suspend()
	}
}

// ForgetConns lets the next calls choose their connections anew. No call may be pending.
func (r *Router) ForgetConns() {
	r.conns = slices.DeleteFunc(r.conns, func(chosen chosenConn) bool { return !r.overdue || !chosen.conn.Overdue() })
	r.overdue = len(r.conns) > 0
}

// enter counts a call as pending.
func (r *Router) enter(c *Call) {
	r.pending++
	r.serial++
	c.router, c.serial, c.trouble = r, r.serial, r.Trouble
	if r.Database != 0 {
		c.To.Database = r.Database
	}
	if c.Writes {
		r.latestWrite, r.writes, r.behindWrite = r.serial, r.writes+1, true
	}
	c.onReplica = c.ReplicaOK && !r.behindWrite && r.Replicas != nil && r.policy.ReadFrom != snapshot.ReadPrimary
	if c.onReplica {
		r.onReplicas++
	}
	if c.Timer == nil {
		c.Timer = r.Timer
	}
	if c.Timer != nil {
		c.Timer.Hold()
	}
	if c.Fragile {
		r.fragile.add(c)
	}
	if c.Wait > 0 {
		c.blocking = new(blocking)
	} else if !r.awaiting {
		r.awaiting = true
		r.Task.Awaiting(1)
	}
}

// dispatch makes a call's first attempt.
func (r *Router) dispatch(c *Call) {
	c.policy, c.deadline = r.policy, r.until
	if c.deadline.IsZero() {
		c.deadline = r.Task.Loop().Now().Add(r.Timeout()/4 + r.Spare())
	}
	pool, node := r.pools[c.To.Cluster], c.To.in(r.views[c.To.Cluster])
	if node == "" {
		c.sendAgain(rejection{})
		return
	}
	if c.onReplica {
		if replica := r.replicaFor(c, node); replica != "" {
			pool, node = r.Replicas.Pools[c.To.Cluster], replica
		}
	}
	if !r.Faults.Active() || !r.inject(c, node) {
		r.send(c, pool, node)
	}
}

// send queues a call for a node. The call may be answered, and reused, before send returns.
func (r *Router) send(c *Call, pool *backend.ConnPool, node string) {
	c.node = node
	if c.Writes {
		r.noteWritten(c.To.Cluster, node)
	}
	job := backend.Job{Wire: c.Wire, Skip: c.Skip, Deadline: c.deadline, Wait: c.Wait, Scripts: c.Scripts, Timer: c.Timer, Receiver: c}
	if c.asking() {
		job.Wire, job.Skip = append(resp.AppendCommand(nil, "ASKING"), c.Wire...), c.Skip+1
	}
	if c.Wait > 0 {
		c.blocking.since = r.Task.Loop().Now()
	}
	if tracked, ok := c.Waiter.(*trackedCall); ok {
		tracked.wrap(&job)
	}
	if c.Housekeeping {
		pool = r.Housekeeping[c.To.Cluster]
	}
	if c.To.Database != 0 {
		number, has := r.keys.Numbers(c.To.Cluster)[c.To.Database]
		if !has {
			r.fail(c, refusal.NotNow(usage.ControlPlane, "the tenant no longer has this database"))
			return
		}
		pool = pool.In(number)
	}
	if c.Via != nil {
		c.Via.connTo(pool, node).Send(&job)
	} else {
		r.connTo(pool, node).Send(&job)
	}
}

func (r *Router) connTo(pool *backend.ConnPool, node string) *backend.Conn {
	for i := range r.conns {
		if chosen := &r.conns[i]; chosen.pool == pool && chosen.node == node {
			return chosen.conn
		}
	}
	conn := pool.Shared(r.Task.Loop(), node, r.bulk)
	r.conns = append(r.conns, chosenConn{pool, node, conn})
	return conn
}

// finish answers a call's waiter.
func (r *Router) finish(c *Call, reply []byte) {
	if c.delay > 0 {
		r.finishLate(c, reply)
		return
	}
	fragile, rejected, onReplica := c.Fragile, c.rejection != nil, c.onReplica
	if c.Writes {
		r.writes--
		r.markInput(c.policy)
	}
	if c.Timer != nil {
		c.Timer.Release()
	}
	r.answer(c.Waiter, reply) // The call is not ours after this.

	r.pending--
	if onReplica {
		r.onReplicas--
	}
	if fragile {
		r.fragile.remove()
	}
	if rejected {
		r.rejected--
		r.resent--
		r.recovery.Wake()
	}
	if r.pending == 0 {
		r.becameIdle()
	}
	if r.pending == 0 || fragile || rejected || onReplica && r.onReplicas == 0 {
		r.wake()
	}
}

func (r *Router) becameIdle() {
	r.earnRetries()
	if r.awaiting {
		r.awaiting = false
		r.Task.Awaiting(-1)
	}
}

func (r *Router) suspend() {
	r.suspended = true
	r.Task.Suspend()
	r.suspended = false
}

func (r *Router) wake() {
	if r.suspended {
		r.Task.Wake()
	}
}

// Drain waits until every call has been answered.
func (r *Router) Drain() { r.DrainWhile(func() {}) }

// DrainWhile is Drain, and calls look on the loop at first and whenever the task is woken.
func (r *Router) DrainWhile(look func()) {
	r.Task.On(func() {
		for r.pending > 0 || r.recovery != nil {
			look()
			if r.pending > 0 || r.recovery != nil { // look may have waited.
				r.suspend()
			}
		}
	})
}

// Movable reports whether the router's task may change loops, once it is drained. A write that timed
// out can still run, and later calls keep their order only on its connection. It must be called on the loop.
func (r *Router) Movable() bool {
	return !r.overdue || !slices.ContainsFunc(r.conns, func(chosen chosenConn) bool { return chosen.conn.Overdue() })
}
