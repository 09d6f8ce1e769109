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

// Up to maxLookupBytes of keys wait to be looked up. They are sent in batches every lookupEvery, and a lookup that
// fails is retried for lookupTimeout.
const (
	maxLookupBytes             = 1 << 20
	lookupEvery, lookupTimeout = 5 * time.Millisecond, 10 * time.Second
)

// expiryChecker keeps a migration from losing an "expired" event. Each side removes an expired key only when it
// happens to notice the key, so the event could be lost like this:
//
//  1. The follower removes the key. Its event is dropped, because it does not serve the key.
//  2. The sides switch.
//  3. The old leader removes the key. Its event is dropped too.
//
// So a key that expires on the follower is looked up on the leader, which makes the leader remove it and raise the
// event. If the sides have switched by then and the key is absent, the original event is delivered after all.
// An expiryChecker is safe for concurrent use.
type expiryChecker struct {
	router   func() *route.Router
	delivery *deliveryQueue
	job      *periodic.Job

	mu      sync.Mutex
	lookups []lookup
	bytes   int
}

// lookup is an "expired" event from a cluster that did not serve the key. until is when to stop retrying.
type lookup struct {
	queuedEvent
	cluster *backend.Cluster
	until   time.Time
}

func newExpiryChecker(router func() *route.Router, to *deliveryQueue) *expiryChecker {
	x := &expiryChecker{router: router, delivery: to}
	x.job = periodic.New(x.lookUp)
	return x
}

// add queues a lookup with a copy of its key, or drops it if the queue is full. It does not block.
func (x *expiryChecker) add(l lookup) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if size := eventOverhead + len(l.key); x.bytes+size <= maxLookupBytes {
		l.key = bytes.Clone(l.key)
		x.lookups, x.bytes = append(x.lookups, l), x.bytes+size
		x.job.Within(lookupEvery)
	}
}

func (x *expiryChecker) lookUp() time.Duration {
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
