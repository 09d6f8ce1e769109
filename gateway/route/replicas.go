package route

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/internal/snapshot"
)

// Replicas is how a line reads from replicas.
type Replicas struct {
	// Links are like the line's own, but a replica serves their reads. That is kept
	// from the line's own, or a primary that was replaced would go on serving them.
	Links []*backend.Link
	// Zone is the gateway's, or empty.
	Zone string
}

// replicaFor returns the replica that should serve a read in place of primary, or "".
func (l *Line) replicaFor(c *Call, primary string) string {
	cluster := l.keys.Clusters[c.To.Cluster]
	up := func(node string) bool {
		return !cluster.Refuses(node) && (!l.Faults.Active() || !l.Faults.Down(l.now, l.subject(c.To.Cluster, node)))
	}
	near := func(node string) bool { return l.Replicas.Zone != "" && cluster.Label(node).Zone == l.Replicas.Zone }
	primaryWillDo := l.policy.ReadFrom == snapshot.ReadNearest && up(primary)
	if primaryWillDo && near(primary) {
		return ""
	}
	// A line keeps to one replica, so that its reads do not go back and forth in time.
	replicas, far := l.views[c.To.Cluster].Replicas(c.To.Slot), ""
	for i := range replicas {
		switch replica := replicas[(l.seed+i)%len(replicas)]; {
		case !up(replica):
		case near(replica):
			return replica
		case far == "" && !primaryWillDo:
			far = replica
		}
	}
	return far
}
