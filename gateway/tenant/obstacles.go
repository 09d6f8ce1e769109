package tenant

import "example.com/leasehold/internal/snapshot"

// Obstacles returns what keeps this gateway from serving. The directory must be Ready.
func (d *Directory) Obstacles() snapshot.Obstacles {
	serving := d.serving.Load()
	found := snapshot.Obstacles{Unreachable: map[string][]string{}, Unserved: serving.unserved}
	for name, cluster := range serving.clusters {
		for _, addr := range cluster.Topology().Primaries {
			if cluster.Down(addr) {
				found.Unreachable[name] = append(found.Unreachable[name], addr)
			}
		}
	}
	return found
}
