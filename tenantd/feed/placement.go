package feed

import (
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// placement describes where a tenant is. m is its active migration, or nil.
func (f *Feed) placement(t store.Tenant, m *store.Migration) snapshot.Placement {
	databases := func(table snapshot.PartitionTable) (holding []snapshot.Database) {
		for _, db := range t.Databases {
			if table.Count(db.Cluster) > 0 {
				holding = append(holding, f.keyring.Database(t.ID, db))
			}
		}
		return holding
	}
	placement := snapshot.Placement{Epoch: t.Epoch, Home: t.Home, Databases: databases(t.Partitions), Partitions: t.Partitions}
	if m == nil || !t.Provisioned() {
		return placement
	}
	if placement.Strays = m.Strays(); !m.Phase.Ended() {
		_, side := m.Sides()
		placement.Follower = &snapshot.Follower{
			Mode: side.Mode, Databases: databases(side.Partitions), Partitions: side.Partitions, Mirrored: m.Strategy == store.StrategyTTL,
		}
		placement.Follower.Switching = placement.Follower.Mirrored && m.Fencing
	}
	return placement
}
