package feed

import (
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// placement describes where a tenant is. m is its active migration, or nil.
func (f *Feed) placement(t store.Tenant, m *store.Migration) snapshot.Placement {
	databases := func(table snapshot.PartitionTable) (dbs []snapshot.Database) {
		for _, db := range t.Databases {
			if table.Count(db.Cluster) > 0 {
				dbs = append(dbs, f.database(t, db))
			}
		}
		return dbs
	}
	placement := snapshot.Placement{Epoch: t.Epoch, Home: t.Home, Databases: databases(t.Partitions), Partitions: t.Partitions}
	if m == nil || !t.Provisioned() {
		return placement
	}
	placement.Strays = m.Strays()
	if !m.Phase.Ended() {
		_, side := m.Sides()
		placement.Follower = &snapshot.Follower{
			Mode: side.Mode, Databases: databases(side.Partitions), Partitions: side.Partitions, Mirrored: m.Strategy == api.StrategyTTL,
		}
		placement.Follower.Switching = placement.Follower.Mirrored && m.Fencing
	}
	return placement
}

func (f *Feed) database(t store.Tenant, db store.Database) snapshot.Database {
	entry := f.keyring.Database(t.ID, db)
	entry.Extra = t.Numbers(db)
	delete(entry.Extra, 0)
	if engine.Events(t.Policy.NotifyKeyspaceEvents).OnNodes() != "" {
		entry.Events = f.keyring.Listener(t.ID, db.Cluster)
	}
	return entry
}
