package feed

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"example.com/leasehold/internal/snapshot"
)

// keptDeltas is how many snapshot sets a gateway can be behind, and still get only the changes.
const keptDeltas = 256

// snapshotSet is the snapshots of all pools at one version. Once it is on offer, only its
// answers change.
type snapshotSet struct {
	version  int64
	history  snapshot.History
	clusters map[string]json.RawMessage
	tenants  map[snapshot.TenantID]*tenantEntry
	faults   []snapshot.Fault
	lending  lending
	// pools has the host and port of each.
	pools map[string]string
	// deltas lead back to earlier snapshot sets, the latest first. Changes are given only since
	// one of those: what a version that was skipped here held is not known.
	deltas []delta
	// replaced closes when there is a newer snapshot set.
	replaced chan struct{}

	mu      sync.Mutex
	updates map[updateKey]func() ([]byte, error)
}

// tenantEntry is an encoded tenant.
type tenantEntry struct {
	stamp           int64
	pools, clusters []string
	body            json.RawMessage
	// withoutCredentials is nil unless the tenant may borrow memory, or is returning: it no longer
	// may, but has yet to give all back. That changes with no new stamp, so each snapshot set reads it again.
	withoutCredentials json.RawMessage
	returning          bool
}

// delta names what differs between a snapshot set and the one before it.
type delta struct {
	since    int64
	journal  bool
	clusters []string
	tenants  []snapshot.TenantID
}

// updateKey has the number of steps that a gateway lacks, or 0 if it needs everything.
type updateKey struct {
	pool   string
	deltas int
}

// update returns a pool's snapshot.Update, which is encoded once for all its gateways.
func (e *snapshotSet) update(pool string, since int64) ([]byte, error) {
	q := updateKey{pool, 1 + slices.IndexFunc(e.deltas, func(s delta) bool { return s.since == since })}
	e.mu.Lock()
	encode := e.updates[q]
	if encode == nil {
		encode = sync.OnceValues(func() ([]byte, error) { return e.encode(q) })
		e.updates[q] = encode
	}
	e.mu.Unlock()
	return encode()
}

func (e *snapshotSet) encode(q updateKey) ([]byte, error) {
	var update struct {
		snapshot.Update
		// These take the place of the Update's own.
		Clusters []json.RawMessage `json:"clusters"`
		Tenants  []json.RawMessage `json:"tenants"`
	}
	update.Format, update.Version, update.Faults, update.Address = snapshot.Format, e.version, e.faults, e.pools[q.pool]
	update.Clusters, update.Tenants = []json.RawMessage{}, []json.RawMessage{}
	var changed delta
	if q.deltas == 0 {
		changed.clusters, changed.tenants = slices.Collect(maps.Keys(e.clusters)), slices.Collect(maps.Keys(e.tenants))
	}
	for _, s := range e.deltas[:q.deltas] {
		update.Since, changed.clusters, changed.tenants = s.since, append(changed.clusters, s.clusters...), append(changed.tenants, s.tenants...)
		changed.journal = changed.journal || s.journal
	}
	if update.History = e.history; q.deltas > 0 && !changed.journal {
		update.History.Journal = ""
	}
	slices.Sort(changed.clusters)
	slices.Sort(changed.tenants)
	for _, name := range slices.Compact(changed.clusters) {
		if body := e.clusters[name]; body != nil {
			update.Clusters = append(update.Clusters, body)
		} else {
			update.GoneClusters = append(update.GoneClusters, name)
		}
	}
	for _, id := range slices.Compact(changed.tenants) {
		if t := e.tenants[id]; t != nil && slices.Contains(t.pools, q.pool) {
			update.Tenants = append(update.Tenants, t.body)
		} else if slices.Contains(e.lending.pools[id], q.pool) {
			update.Tenants = append(update.Tenants, t.withoutCredentials)
		} else if q.deltas > 0 {
			update.GoneTenants = append(update.GoneTenants, id)
		}
	}
	return json.Marshal(update)
}
