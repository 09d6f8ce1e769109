package pubsub

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// listingAge is how long a listing of the patterns on all gateways is used. For that long,
// gateways can each let in patterns without knowing of the others'.
const listingAge = 100 * time.Millisecond

// patternSet keeps a tenant's patterns within a limit. A node holds a pattern once, however
// many clients subscribe to it, so it counts once. It is safe for concurrent use.
type patternSet struct {
	limit int
	// list asks the node for the patterns of all gateways, and busy reports whether it would
	// have to wait for its turn.
	list func() (patterns []string, failed []byte)
	busy func() bool

	mu sync.Mutex
	// local has the number of this gateway's subscribers to each pattern.
	local    map[string]int
	listed   []string
	listedAt time.Time
}

// add counts a subscriber to each of some different patterns, or to none if they do not fit.
func (p *patternSet) add(patterns []string) (fits bool, failed []byte) {
	if p.addHeld(patterns) {
		return true, nil
	}
	listed, failed := p.recent()
	if failed != nil || p.addBeside(listed, patterns) {
		return failed == nil, failed
	}
	// Some may have ended since, and nothing is refused on old evidence.
	listed, failed = p.refresh()
	return failed == nil && p.addBeside(listed, patterns), failed
}

// addHeld is add for patterns that this gateway has already. It reports false for others.
func (p *patternSet) addHeld(patterns []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(patterns, func(pattern string) bool { return p.local[pattern] == 0 }) {
		return false
	}
	p.addLocked(patterns)
	return true
}

// addBeside is add, given the patterns that the node holds. Those always fit, even over the limit.
func (p *patternSet) addBeside(listed, patterns []string) (fits bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen, total := make(map[string]bool, len(listed)+len(p.local)), 0
	count := func(patterns []string) {
		for _, pattern := range patterns {
			if !seen[pattern] {
				seen[pattern], total = true, total+weight(pattern)
			}
		}
	}
	count(listed)
	count(slices.Collect(maps.Keys(p.local)))
	before := total
	if count(patterns); total > max(p.limit, before) {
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
	if p.local[pattern]--; p.local[pattern] == 0 {
		delete(p.local, pattern)
	}
}

// recent returns the patterns of all gateways, as of at most listingAge ago, or as last
// listed if a new listing would have to wait. They are read-only.
func (p *patternSet) recent() (patterns []string, failed []byte) {
	p.mu.Lock()
	patterns, at := p.listed, p.listedAt
	p.mu.Unlock()
	if time.Since(at) < listingAge || !at.IsZero() && p.busy() {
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
