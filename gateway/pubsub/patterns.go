package pubsub

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// maxListingAge is how long a listing of the patterns on all gateways is reused. For that long, each gateway can admit
// patterns without knowing of those that the others have admitted.
const maxListingAge = 100 * time.Millisecond

// patternSet keeps a tenant's patterns within a limit. A node holds a pattern once, however
// many clients subscribe to it, so it counts once. It is safe for concurrent use.
type patternSet struct {
	limit int
	// list asks the node for the patterns of all gateways. busy reports whether list would have to wait for an earlier
	// listing.
	list func() (patterns []string, failed []byte)
	busy func() bool

	mu sync.Mutex
	// local has the number of this gateway's subscribers to each pattern.
	local map[string]int
	// listed is the latest result of list, from the time listedAt.
	listed   []string
	listedAt time.Time
}

// add counts one more subscriber to each of the patterns, which are distinct. If they do not all fit, it counts none.
func (p *patternSet) add(patterns []string) (fits bool, failed []byte) {
	if p.addIfAllLocal(patterns) {
		return true, nil
	}
	listed, failed := p.recent()
	if failed != nil || p.addWithinLimit(listed, patterns) {
		return failed == nil, failed
	}
	// Some of the listed patterns may have been dropped since, so a refusal needs a fresh listing.
	listed, failed = p.refresh()
	return failed == nil && p.addWithinLimit(listed, patterns), failed
}

// addIfAllLocal adds the patterns if this gateway already has subscribers to all of them, and reports whether it did.
func (p *patternSet) addIfAllLocal(patterns []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(patterns, func(pattern string) bool { return p.local[pattern] == 0 }) {
		return false
	}
	p.addLocked(patterns)
	return true
}

// addWithinLimit adds the patterns if they fit beside the listed ones, which the node holds. A pattern that is already
// held always fits, even when the tenant is over the limit.
func (p *patternSet) addWithinLimit(listed, patterns []string) (fits bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen, total := make(map[string]bool, len(listed)+len(p.local)), 0
	count := func(patterns []string) {
		for _, pattern := range patterns {
			if !seen[pattern] {
				seen[pattern], total = true, total+patternWeight(pattern)
			}
		}
	}
	count(listed)
	count(slices.Collect(maps.Keys(p.local)))
	before := total
	count(patterns)
	if total > max(p.limit, before) {
		return false
	}
	p.addLocked(patterns)
	return true
}

func (p *patternSet) addLocked(patterns []string) {
	if p.local == nil {
		p.local = make(map[string]int)
	}
	for _, pattern := range patterns {
		p.local[pattern]++
	}
}

// remove undoes add for one pattern.
func (p *patternSet) remove(pattern string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.local[pattern]--
	if p.local[pattern] == 0 {
		delete(p.local, pattern)
	}
}

// recent returns the patterns of all gateways as of at most maxListingAge ago. If a new listing would have to wait, it
// returns the last one instead. The result is read-only.
func (p *patternSet) recent() (patterns []string, failed []byte) {
	p.mu.Lock()
	patterns, at := p.listed, p.listedAt
	p.mu.Unlock()
	if time.Since(at) < maxListingAge || !at.IsZero() && p.busy() {
		return patterns, nil
	}
	return p.refresh()
}

func (p *patternSet) refresh() (patterns []string, failed []byte) {
	if patterns, failed = p.list(); failed != nil {
		return nil, failed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listed, p.listedAt = patterns, time.Now()
	return patterns, nil
}
