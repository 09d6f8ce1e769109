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

// Up to maxLookBytes of names wait to be looked up. They gather for lookEvery, and are tried for lookPatience.
const (
	maxLookBytes            = 1 << 20
	lookEvery, lookPatience = 5 * time.Millisecond, 10 * time.Second
)

// expiries keeps a migration from losing an expiry. Each side removes an expired key when it happens to notice,
// so the side that serves might do so neither before a switch nor after it. It is safe for concurrent use.
//
// A key that has expired on the other side is therefore looked up on the side that serves, which then notices too.
// If the sides have changed places by then, and the key is still absent, the event was the tenant's after all.
type expiries struct {
	router   func() *route.Router
	delivery *delivery
	looking  *periodic.Job

	mu    sync.Mutex
	looks []look
	bytes int
}

// look is an expiry on a cluster that did not serve the key.
type look struct {
	queuedEvent
	cluster *backend.Cluster
	until   time.Time
}

func newExpiries(router func() *route.Router, to *delivery) *expiries {
	x := &expiries{router: router, delivery: to}
	x.looking = periodic.New(x.lookUp)
	return x
}

// add does not block, and does not keep the key's bytes.
func (x *expiries) add(l look) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if size := eventOverhead + len(l.key); x.bytes+size <= maxLookBytes {
		l.key = bytes.Clone(l.key)
		x.looks, x.bytes = append(x.looks, l), x.bytes+size
		x.looking.Within(lookEvery)
	}
}

func (x *expiries) lookUp() time.Duration {
	x.mu.Lock()
	looks := x.looks
	x.looks, x.bytes = nil, 0
	x.mu.Unlock()
	router, calls := x.router(), make([]route.Call, len(looks))
	for i, l := range looks {
		calls[i] = route.Call{Wire: resp.AppendCommand(nil, []byte("EXISTS"), l.key), To: router.Map().TargetOf(l.key)}
		calls[i].To.Database = l.database
	}
	replies := router.Do(calls...)
	keys := x.router().Map() // The calls may have been held for a switch, and answered by the other side.
	for i, reply := range replies {
		l := looks[i]
		switch count, answered := resp.Integer(reply); {
		case !answered && time.Now().Before(l.until):
			x.add(l)
		case answered && count == 0 && keys.Clusters[keys.TargetOf(l.key).Cluster] == l.cluster:
			x.delivery.add(l.queuedEvent)
		}
	}
	return periodic.Never
}
