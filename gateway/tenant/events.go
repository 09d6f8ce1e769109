package tenant

import (
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/events"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// followEvents has keyspace events come from both sides of a layout.
func (t *Tenant) followEvents(config *snapshot.Tenant, l layout) {
	next := &events.Layout{Wanted: engine.Events(config.Policy.NotifyKeyspaceEvents), Leader: t.keys(), Sources: make(map[*backend.ConnPool]map[int]int)}
	sides := []side{l.side}
	if l.follower != nil {
		next.Follower, sides = l.follower.keys, append(sides, *l.follower)
	}
	before := t.eventPools
	t.eventPools = make(map[*backend.Cluster]*backend.ConnPool)
	for _, s := range sides {
		for i, db := range s.databases {
			cluster := s.keys.Clusters[i]
			if db.Events.Name == "" || t.eventPools[cluster] != nil {
				continue
			}
			pool := before[cluster]
			delete(before, cluster)
			if pool == nil {
				pool = t.pool(cluster, backend.Profile{Version: resp.V3, User: db.Events})
			}
			t.eventPools[cluster], next.Sources[pool] = pool, db.Numbers()
		}
	}
	t.Events.SetLayout(next)
	for _, pool := range before {
		pool.Close()
	}
}
