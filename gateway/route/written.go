package route

import "slices"

func (r *Router) noteWritten(cluster int, node string) {
	for i := range r.written {
		if to := &r.written[i]; to.Node == node && to.Cluster == cluster {
			return
		}
	}
	r.written = append(r.written, Target{Cluster: cluster, Node: node})
}

// Written returns the nodes that the router has sent writes to. No call may be pending.
func (r *Router) Written() []Target { return slices.Clone(r.written) }

// ForgetWritten takes a node out of Written, until the next write there. No call may be pending.
func (r *Router) ForgetWritten(to Target) {
	r.written = slices.DeleteFunc(r.written, func(other Target) bool { return other == to })
}

// LoseWritten is ForgetWritten for a node that has been replaced, whose successor may lack the writes.
func (r *Router) LoseWritten(to Target) {
	r.ForgetWritten(to)
	r.lostWrite = r.latestWrite + 1
}

// LostWrites reports whether nothing has been written since LoseWritten.
func (r *Router) LostWrites() bool { return r.lostWrite == r.latestWrite+1 }

// InheritWrites is for a router that takes over from one which has written. Those keys may be on any primary now.
func (r *Router) InheritWrites() {
	for i, cluster := range r.keys.Clusters {
		for _, node := range cluster.Topology().Primaries {
			r.noteWritten(i, node)
		}
	}
}
