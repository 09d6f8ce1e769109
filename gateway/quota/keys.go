package quota

import (
	"time"

	"example.com/leasehold/internal/snapshot"
)

// LimitKeys replaces the keys that have a rate of their own. If a key has several limits, the first applies.
func (s *Shares) LimitKeys(limits []snapshot.KeyLimit) {
	if len(limits) == 0 && !s.limitsKeys.Load() {
		return
	}
	keys := make(map[string]*bucket, len(limits))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, limit := range limits {
		name := string(limit.Key)
		if keys[name] != nil {
			continue
		}
		keys[name] = s.keys[name]
		if keys[name] == nil {
			keys[name] = new(bucket)
		}
		keys[name].setQuota(float64(limit.OpsPerSecond), s.gateways)
	}
	s.keys = keys
	s.limitsKeys.Store(len(keys) > 0)
}

// TakeKeys pays for one operation on each key. Where a key is over its own rate
// it pays nothing, and returns that key's limit.
func (s *Shares) TakeKeys(now time.Time, keys [][]byte) (exceeded snapshot.KeyLimit, ok bool) {
	if !s.limitsKeys.Load() {
		return exceeded, true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		b := s.keys[string(key)]
		if b == nil {
			continue
		}
		s.needsShare = true
		s.startSharingLocked(now)
		if b.wait(now) > 0 {
			return snapshot.KeyLimit{Key: key, OpsPerSecond: int64(b.quota)}, false
		}
	}
	for _, key := range keys {
		if b := s.keys[string(key)]; b != nil {
			b.take(1)
		}
	}
	return exceeded, true
}
