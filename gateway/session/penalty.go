package session

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// freeFailures are answered at once. Each later one waits twice as long as
	// the last, from firstPenalty up to maxPenalty.
	freeFailures = 3
	firstPenalty = 50 * time.Millisecond
	maxPenalty   = 2 * time.Second
	// forgiveAfter is the time without a failure after which an address starts anew.
	forgiveAfter = time.Minute
	// penalizedAddresses is the most that are remembered.
	penalizedAddresses = 16384
)

// penalties slows the answers to failed sign-ins from an address that keeps
// failing. A right secret never waits, so nobody behind that address is locked out.
type penalties struct {
	mu     sync.Mutex
	byAddr *simplelru.LRU[netip.Addr, failures]
}

type failures struct {
	count int
	last  time.Time
}

func newPenalties() *penalties {
	byAddr, _ := simplelru.NewLRU[netip.Addr, failures](penalizedAddresses, nil) // it fails only for a size below 1
	return &penalties{byAddr: byAddr}
}

// failed records a failure from an address, and returns how long to delay its answer.
func (p *penalties) failed(addr netip.Addr, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	f, _ := p.byAddr.Get(addr)
	if now.Sub(f.last) > forgiveAfter {
		f.count = 0
	}
	p.byAddr.Add(addr, failures{f.count + 1, now})
	if f.count < freeFailures {
		return 0
	}
	const maxDoublings = 16
	return min(firstPenalty<<min(f.count-freeFailures, maxDoublings), maxPenalty)
}
