package events

import (
	"bytes"
	"sync"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// Up to maxLookupBytes of names wait to be looked up. They gather for lookupEvery, and are tried for lookupPatience.
const (
	maxLookupBytes              = 1 << 20
	lookupEvery, lookupPatience = 5 * time.Millisecond, 10 * time.Second
)

// expiries keeps a migration from losing an expiry. Each side removes an expired key when it happens to notice,
// so the side that serves might do so neither before a switch nor after it. It is safe for concurrent use.
//
// A key that has expired on the other side is therefore looked up on the side that serves, which then notices too.
// If the sides have changed places by then, and the key is still absent, the event was the tenant's after all.
type expiries struct {
	router   func() *route.Router
	delivery *delivery
	job      *periodic.Job

	mu      sync.Mutex
	lookups []lookup
	bytes   int
}

// lookup is an expiry on a cluster that did not serve the key.
type lookup struct {
	queuedEvent
	cluster *backend.Cluster
	until   time.Time
}

func newExpiries(router func() *route.Router, to *delivery) *expiries {
	x := &expiries{router: router, delivery: to}
	x.job = periodic.New(x.lookUp)
	return x
}

// add does not block, and does not keep the key's bytes.
func (x *expiries) add(l lookup) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if size := eventOverhead + len(l.key); x.bytes+size <= maxLookupBytes {
		l.key = bytes.Clone(l.key)
		x.lookups, x.bytes = append(x.lookups, l), x.bytes+size
		x.job.Within(lookupEvery)
	}
}

func (x *expiries) lookUp() time.Duration {
	x.mu.Lock()
	lookups := x.lookups
	x.lookups, x.bytes = nil, 0
	x.mu.Unlock()
	router, calls := x.router(), make([]route.Call, len(lookups))
	for i, l := range lookups {
		calls[i] = route.Call{Wire: resp.AppendCommand(nil, []byte("EXISTS"), l.key), To: router.Map().TargetOf(l.key)}
		calls[i].To.Database = l.database
	}
	replies := router.Do(calls...)
	keys := x.router().Map() // The calls may have been held for a switch, and answered by the other side.
	for i, reply := range replies {
		l := lookups[i]
		switch count, answered := resp.Integer(reply); {
		case !answered && time.Now().Before(l.until):
			x.add(l)
		case answered && count == 0 && keys.Clusters[keys.TargetOf(l.key).Cluster] == l.cluster:
			x.delivery.add(l.queuedEvent)
		}
	}
	return periodic.Never
}
