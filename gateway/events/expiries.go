package events

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"example.com/leasehold/gateway/backend"
)

// The two sides' events for one expiry are taken to come within pairWithin, among the latest maxExpiries.
const (
	pairWithin  = 30 * time.Second
	maxExpiries = 1 << 14
)

// expiries passes each expiry on once during a migration. Each side removes an expired key when it happens to
// notice, so around a switch the side that serves may do so both times, or neither. It is safe for concurrent use.
type expiries struct {
	mu sync.Mutex
	// unpaired has those that one side has told of, by a hash of the key. It is nil until there is one.
	unpaired *simplelru.LRU[uint64, expiry]
}

type expiry struct {
	cluster *backend.Cluster
	at      time.Time
	passed  bool
}

// passes reports whether to pass on an event from a cluster, which serves the key or does not.
func (x *expiries) passes(e event, key []byte, cluster *backend.Cluster, serves bool) bool {
	id := xxhash.Sum64(key) + uint64(e.database)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.unpaired == nil {
		x.unpaired, _ = simplelru.NewLRU[uint64, expiry](maxExpiries, nil) // It fails only for a size below 1.
	}
	first, found := x.unpaired.Peek(id)
	switch {
	case e.name != "expired":
		if serves { // The key lives again, so its next expiry is another.
			x.unpaired.Remove(id)
		}
		return serves
	case found && first.cluster != cluster && time.Since(first.at) < pairWithin:
		x.unpaired.Remove(id)
		return !first.passed
	}
	x.unpaired.Add(id, expiry{cluster, time.Now(), serves})
	return serves
}
