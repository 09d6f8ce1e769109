package route

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/internal/snapshot"
)

// Replicas is how a router reads from replicas.
type Replicas struct {
	// Pools are like the router's own, but their connections have sent READONLY. The router's own must not, or a
	// primary that has become a replica would go on serving their reads.
	Pools []*backend.ConnPool
	// Zone is the gateway's, or empty.
	Zone string
}

// NoteWrite says that the present command writes, so that reads which were sent with it go to
// the primary. It must be called on the loop.
func (r *Router) NoteWrite() {
	r.behindWrite = true
	r.markInput(r.policy)
}

// markInput notes how much input has arrived before a write's reply is sent. Reads among that input must go to the
// primary.
func (r *Router) markInput(policy *snapshot.Policy) {
	if r.Input != nil && policy.ReadFrom != snapshot.ReadPrimary {
		r.Input.Mark()
	}
}

// NewBatch says that the commands which follow are about to be read from Input.
func (r *Router) NewBatch() {
	r.behindWrite = r.behindWrite && (r.writes > 0 || !r.Input.CaughtUp())
}

// replicaFor returns the replica that should serve a read in place of primary, or "".
func (r *Router) replicaFor(c *Call, primary string) string {
	cluster := r.keys.Clusters[c.To.Cluster]
	up := func(node string) bool {
		return !cluster.Refuses(node) && (!r.Faults.Active() || !r.Faults.Down(r.Task.Loop().Now(), r.subject(c.To.Cluster, node)))
	}
	near := func(node string) bool { return r.Replicas.Zone != "" && cluster.Label(node).Zone == r.Replicas.Zone }
	primaryWillDo := r.policy.ReadFrom == snapshot.ReadNearest && up(primary)
	if primaryWillDo && near(primary) {
		return ""
	}
	// A router keeps to one replica, so that its reads do not go back and forth in time.
	replicas, far := r.views[c.To.Cluster].Replicas(c.To.Slot), ""
	for i := range replicas {
		switch replica := replicas[(r.seed+i)%len(replicas)]; {
		case !up(replica):
		case near(replica):
			return replica
		case far == "" && !primaryWillDo:
			far = replica
		}
	}
	return far
}
