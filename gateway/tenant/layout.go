package tenant

import (
	"errors"
	"fmt"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// side is one full copy of a tenant's keys: the leader of a migration, or its follower. databases is in the order of
// the map's clusters.
type side struct {
	keys      *route.Map
	databases []snapshot.Database
}

// layout is a placement, with the clusters that it names.
type layout struct {
	side
	// home leads to the ledger's cluster alone.
	home *route.Map
	// follower is nil outside a migration.
	follower *side
}

func readLayout(config *snapshot.Tenant, clusters map[string]*backend.Cluster) (l layout, err error) {
	placement := config.Placement
	home := clusters[placement.Home]
	if home == nil {
		return l, fmt.Errorf("its home cluster %q is not in the snapshot", placement.Home)
	}
	l.home = route.MapOf(home)
	if l.side, err = readSide(config.Mode, placement, clusters); err != nil || placement.Follower == nil {
		return l, err
	}
	placement.Databases, placement.Partitions = placement.Follower.Databases, placement.Follower.Partitions
	follower, err := readSide(placement.Follower.Mode, placement, clusters)
	l.follower = &follower
	return l, err
}

func readSide(mode snapshot.Mode, placement snapshot.Placement, clusters map[string]*backend.Cluster) (s side, err error) {
	if len(placement.Databases) == 0 {
		return s, errors.New("it has no database")
	}
	s = side{&route.Map{Epoch: placement.Epoch, Home: max(0, placement.Index(placement.Home))}, placement.Databases}
	for _, db := range placement.Databases {
		if clusters[db.Cluster] == nil {
			return s, fmt.Errorf("its cluster %q is not in the snapshot", db.Cluster)
		}
		s.keys.Clusters = append(s.keys.Clusters, clusters[db.Cluster])
	}
	s.keys.SetDatabases(placement.Databases)
	if mode == snapshot.ModeSharded {
		s.keys.Owners, err = placement.Owners()
	}
	return s, err
}
