package backend

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// The time between two questions to a node about its slots is watchMovesEvery, or on a large cluster
// watchMovesPerNode for each of its nodes, since every answer lists them all.
const (
	watchMovesEvery   = 500 * time.Millisecond
	watchMovesPerNode = 10 * time.Millisecond
)

// moves watches the slots of one node for as long as it tracks keys for anyone. A key that is
// absent when its slot begins to move is created on another node, and this one says nothing of it.
type moves struct {
	mu       sync.Mutex
	conns    map[*Conn]struct{} // those on which it tracks keys
	watching bool
}

// watchMoves has the connection's listener told when one of its node's slots moves, until forgetMoves
// or until nothing is cached.
func (c *Conn) watchMoves() {
	if c.pool.profile.Caching == nil || !c.pool.cluster.Config().Slotted() {
		return
	}
	m := &c.health.moves
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conns == nil {
		m.conns = make(map[*Conn]struct{})
	}
	m.conns[c] = struct{}{}
	if !m.watching {
		m.watching = true
		m.lookLater(c.pool.cluster, c.addr, NodeSlots{})
	}
}

func (c *Conn) forgetMoves() {
	m := &c.health.moves
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.conns, c)
}

// lookLater does nothing once the cluster is closed.
func (m *moves) lookLater(c *Cluster, addr string, last NodeSlots) {
	wait := max(watchMovesEvery, watchMovesPerNode*time.Duration(len(*c.listed.Load())))
	time.AfterFunc(wait, func() { c.controlPool.Load().start(func() { m.look(c, addr, last) }) })
}

func (m *moves) look(c *Cluster, addr string, last NodeSlots) {
	now := last
	if !c.Down(addr) {
		if nodeSlots, ok := c.NodeSlots(addr, time.Now().Add(probeTimeout)); ok {
			now = nodeSlots
		}
	}
	m.mu.Lock()
	maps.DeleteFunc(m.conns, func(conn *Conn, _ struct{}) bool { return !conn.pool.profile.Caching() })
	conns := slices.Collect(maps.Keys(m.conns))
	m.watching = len(conns) > 0
	if m.watching {
		m.lookLater(c, addr, now)
	}
	m.mu.Unlock()

	if !slices.Equal(now.self.Slots, last.self.Slots) {
		c.Refresh(addr) // A new topology tells every listener.
	}
	for slot := range now.self.Leaving {
		if _, known := last.self.Leaving[slot]; !known {
			for _, conn := range conns {
				conn.listener.Lost()
			}
			return
		}
	}
}
