package mover

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Mover holds connections to the primaries between which a tenant's partitions move. Its syncers share them,
// one direction at a time.
type Mover struct {
	clusters map[string]*cluster
}

// Open connects to the clusters that own a partition in one of the tables a and b, and not in the other. The
// caller must Close the result.
func Open(ctx context.Context, clusters []Cluster, a, b snapshot.PartitionTable) (*Mover, error) {
	m := &Mover{clusters: make(map[string]*cluster)}
	_, losing, gaining := a.Moves(b)
	for _, config := range clusters {
		if !slices.Contains(losing, config.Name) && !slices.Contains(gaining, config.Name) {
			continue
		}
		c, err := connect(ctx, config)
		if err != nil {
			m.Close()
			return nil, err
		}
		m.clusters[c.Name] = c
	}
	return m, nil
}

// Close disconnects. Every syncer must have stopped.
func (m *Mover) Close() {
	for _, c := range m.clusters {
		c.close()
	}
}

// SamePrimaries reports whether each standalone cluster still has the primary that the mover is connected to.
// The node itself cannot tell: after Sentinels have replaced a primary, it still claims to be one.
func (m *Mover) SamePrimaries(clusters []Cluster) bool {
	return !slices.ContainsFunc(clusters, func(now Cluster) bool {
		c := m.clusters[now.Name]
		return c != nil && !c.ClusterMode && c.Addrs[0] != now.Addrs[0]
	})
}

// Indexes returns the tenant's databases that the mover copies, in order. An index is the number that the
// tenant gives to SELECT.
func (m *Mover) Indexes() []int {
	for _, c := range m.clusters {
		return slices.Sorted(maps.Keys(c.Databases))
	}
	return nil
}

// keyID identifies one of the tenant's keys. database is an index, not the engine's number.
type keyID struct {
	database int
	name     string
}

// quote returns the start of a key's name, fit for a message.
func quote(key keyID) string {
	quoted := strconv.Quote(key.name[:min(len(key.name), usage.MaxKeyBytes)])
	if key.database != 0 {
		quoted += " of database " + strconv.Itoa(key.database)
	}
	return quoted
}

// routes say where each key that moves comes from and goes to.
type routes struct {
	// from and to have each partition's cluster on the leader and on the follower. Both are nil for a
	// partition that does not move.
	from, to [keyhash.Partitions]*cluster
	// leaders and followers are the primaries of the clusters in from and in to.
	leaders, followers []*primary
}

func (m *Mover) routes(leader, follower snapshot.PartitionTable) *routes {
	r, after := new(routes), follower.Expand()
	for partition, name := range leader.Expand() {
		if name != after[partition] {
			r.from[partition], r.to[partition] = m.clusters[name], m.clusters[after[partition]]
		}
	}
	_, losing, gaining := leader.Moves(follower)
	for _, name := range losing {
		r.leaders = append(r.leaders, m.clusters[name].primaries...)
	}
	for _, name := range gaining {
		r.followers = append(r.followers, m.clusters[name].primaries...)
	}
	return r
}

// endpoints returns the connections to a key's place on the leader and on the follower. Both are nil for a
// key that does not move.
func (r *routes) endpoints(key keyID) (from, to *dbConn) {
	tag := keyhash.Tag([]byte(key.name))
	partition := keyhash.Partition(tag)
	if r.from[partition] == nil {
		return nil, nil
	}
	slot := keyhash.Slot(tag)
	return r.from[partition].owners[slot].databases[key.database], r.to[partition].owners[slot].databases[key.database]
}

func (r *routes) leaderOf(key keyID) *dbConn {
	from, _ := r.endpoints(key)
	return from
}

func (r *routes) followerOf(key keyID) *dbConn {
	_, to := r.endpoints(key)
	return to
}

// keysOn returns the keys that route maps to db. It reuses the slice keys.
func keysOn(db *dbConn, route func(key keyID) *dbConn, keys []keyID) []keyID {
	return slices.DeleteFunc(keys, func(key keyID) bool { return route(key) != db })
}

// forEachDatabase groups keys by the connection that route maps them to, and calls do for each group, in
// parallel. positions are indexes into keys.
func forEachDatabase(keys []keyID, route func(key keyID) *dbConn, do func(db *dbConn, positions []int) error) error {
	var nodes []*dbConn
	positions := make(map[*dbConn][]int)
	for i, key := range keys {
		db := route(key)
		if positions[db] == nil {
			nodes = append(nodes, db)
		}
		positions[db] = append(positions[db], i)
	}
	return inParallel(nodes, func(db *dbConn) error { return do(db, positions[db]) })
}

// Sweep deletes a cluster's stray keys: those whose partition the table gives to another cluster. A migration
// leaves such copies on any cluster that is part of both sides.
func Sweep(ctx context.Context, config Cluster, table snapshot.PartitionTable, limits Limits) error {
	c, err := connect(ctx, config)
	if err != nil {
		return err
	}
	defer c.close()
	owners, pace := table.Expand(), newPacer(limits)
	belongs := func(key keyID) bool { return owners[keyhash.Partition(keyhash.Tag([]byte(key.name)))] == c.Name }
	for _, p := range c.primaries {
		if err := p.scan(ctx, pace.batchSize, func(db *dbConn, keys []keyID) error {
			if err := pace.wait(ctx, len(keys), 0); err != nil {
				return err
			}
			return db.unlink(ctx, slices.DeleteFunc(keys, belongs))
		}); err != nil {
			return err
		}
		// A slot that moved meanwhile may have taken keys past the scan.
		if err := c.checkTopology(ctx, p.admin, p.member); err != nil {
			return err
		}
	}
	return nil
}

// unlink deletes keys with one command each, since they may be in different slots.
func (db *dbConn) unlink(ctx context.Context, keys []keyID) error {
	commands := make([][]string, len(keys))
	for i, key := range keys {
		commands[i] = []string{"UNLINK", key.name}
	}
	_, err := db.doAll(ctx, commands...)
	return err
}
