package backend

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

// Profile is what all the connections of a pool have in common.
type Profile struct {
	User     snapshot.User
	Database int
	Version  resp.Version
	// Name, if not empty, is the connections' name on the nodes.
	Name string
	// Setup holds commands to run after signing in.
	Setup [][]string
	// MaxReply is the longest reply that is delivered.
	MaxReply int
	// Dedicated bounds the connections that are borrowed from the pool.
	Dedicated *ConnLimit
	// Listener, if not nil, hears from the shared and borrowed connections.
	Listener Listener
	// Caching is needed where jobs are Tracked. It reports whether anyone still
	// relies on the pushes, and must not block.
	Caching func() bool
	// probing says that the pool's jobs are sent even where the breaker is open.
	probing bool
	// Runaway is needed where jobs have Scripts. It must not block.
	Runaway func(Runaway)
}

// Listener hears what a connection has to say beyond replies. Its methods must
// not block.
type Listener interface {
	// Pushed delivers a push, which is valid only during the call.
	Pushed(push []byte)
	// Lost says that pushes that were due may never come.
	Lost()
}

// ConnPool is one user's connections to the nodes of one cluster. They are dialled
// on first use and closed when idle. Each loop has its own, and the rest is safe for concurrent use.
type ConnPool struct {
	cluster *Cluster
	group   *loop.Group
	profile Profile
	ctx     context.Context // ends when the pool is closed
	cancel  context.CancelFunc

	// life orders the start of background work against Close.
	life     sync.Mutex
	running  sync.WaitGroup
	unfollow func() bool // nil without a listener

	// byLoop has each loop's connections, by the address of their node.
	byLoop []map[string]*nodeConns
	// others has a pool like this one for each other database that has been used. It is replaced, under life, and never changed.
	others atomic.Pointer[map[int]*ConnPool]
}

// noOthers is never changed.
var noOthers = map[int]*ConnPool{}

// NewConnPool returns a pool that has no connections yet. Those of no client are on the group's home loop.
func NewConnPool(cluster *Cluster, group *loop.Group, profile Profile) *ConnPool {
	p := &ConnPool{cluster: cluster, group: group, profile: profile, byLoop: make([]map[string]*nodeConns, group.LoopCount())}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.others.Store(&noOthers)
	if profile.Listener != nil {
		p.followTopology()
	}
	return p
}

// In returns the pool for another of the same user's databases. It closes with this one.
func (p *ConnPool) In(database int) *ConnPool {
	if other := (*p.others.Load())[database]; other != nil {
		return other
	}
	p.life.Lock()
	defer p.life.Unlock()
	others := maps.Clone(*p.others.Load())
	if others[database] == nil {
		other := &ConnPool{cluster: p.cluster, group: p.group, profile: p.profile, byLoop: make([]map[string]*nodeConns, len(p.byLoop))}
		other.profile.Database = database
		other.ctx, other.cancel = context.WithCancel(p.ctx)
		other.others.Store(&noOthers)
		others[database] = other
		p.others.Store(&others)
	}
	return others[database]
}

// followTopology tells the listener of each change of topology. A node says
// nothing more about a key once its slot is elsewhere.
func (p *ConnPool) followTopology() {
	p.life.Lock()
	defer p.life.Unlock()
	if p.ctx.Err() == nil {
		p.unfollow = context.AfterFunc(p.cluster.Topology().current, func() {
			p.followTopology()
			p.profile.Listener.Lost()
		})
	}
}

// Cluster returns the cluster that the pool leads to.
func (p *ConnPool) Cluster() *Cluster { return p.cluster }

// User returns the name under which the pool signs in.
func (p *ConnPool) User() string { return p.profile.User.Name }

// Close fails the jobs under way and all later ones, and waits until every
// connection is closed. It must not be called on a loop.
func (p *ConnPool) Close() {
	p.life.Lock()
	p.cancel()
	if p.unfollow != nil {
		p.unfollow()
	}
	p.life.Unlock()
	p.running.Wait()
	for _, other := range *p.others.Load() {
		other.Close()
	}
}

// hold makes Close wait for one more running.Done, unless the pool is closed.
func (p *ConnPool) hold() bool {
	p.life.Lock()
	defer p.life.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.running.Add(1)
	return true
}

// start runs f in a goroutine that Close waits for, unless the pool is closed.
func (p *ConnPool) start(f func()) bool {
	open := p.hold()
	if open {
		go func() {
			defer p.running.Done()
			f()
		}()
	}
	return open
}

func (p *ConnPool) newConn(l *loop.Loop, addr string, listener Listener, dedicated *dedicatedState) *Conn {
	c := &Conn{pool: p, loop: l, addr: addr, health: p.cluster.health(addr), listener: listener, dedicated: dedicated}
	c.deadlines.timer.Fire = func() { c.checkDeadlines(l.Now()) }
	return c
}
