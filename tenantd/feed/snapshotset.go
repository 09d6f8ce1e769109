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

// snapshotSet holds the snapshots of all pools at one version. Once it has been published, only its cache of
// updates changes.
type snapshotSet struct {
	version  int64
	history  snapshot.History
	clusters map[string]json.RawMessage
	tenants  map[snapshot.TenantID]*tenantEntry
	faults   []snapshot.Fault
	lending  lending
	// pools has the host and port of each.
	pools map[string]string
	// deltas lead back to earlier snapshot sets, the latest first. A gateway gets only the changes if it has
	// one of those versions. This tenantd does not know what a version that it skipped contained.
	deltas []delta
	// replaced closes when there is a newer snapshot set.
	replaced chan struct{}

	mu sync.Mutex
	// updates caches each encoded update, so that it is made once for all the gateways that need it.
	updates map[updateKey]func() ([]byte, error)
}

// tenantEntry is a tenant, encoded for snapshots.
type tenantEntry struct {
	// stamp changes whenever the registry changes something that the entry contains.
	stamp           int64
	pools, clusters []string
	body            json.RawMessage
	// withoutCredentials is the form for other pools, as lending describes. It is nil unless the tenant may
	// borrow memory, or is returning.
	withoutCredentials json.RawMessage
	// returning is true if the tenant may no longer borrow, but has yet to give everything back. That ends
	// without a new stamp, so the tenant is read again for each snapshot set.
	returning bool
}

// delta names what differs between a snapshot set and the one before it.
type delta struct {
	since    int64
	journal  bool
	clusters []string
	tenants  []snapshot.TenantID
}

// updateKey identifies an update. deltas is how many the gateway lacks, or 0 if it needs a whole snapshot.
type updateKey struct {
	pool   string
	deltas int
}

// update returns the encoded snapshot.Update for a gateway of a pool that has the version since.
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
		// These hide the Update's own fields, so that entries need not be encoded again.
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
	update.History = e.history
	if q.deltas > 0 && !changed.journal {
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
