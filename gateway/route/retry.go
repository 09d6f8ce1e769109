package route

import (
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/refusal"
)

const (
	maxRetries = 2
	// retryJitter is the most that is added to retryPause before a retry.
	retryJitter = 20 * time.Millisecond
	// A tenant earns one retry for every callsPerRetry calls, and can save up savedRetries, so retries cannot turn an
	// outage into an overload. The budget counts calls and not operations, or one call on twenty keys would earn its
	// own two retries.
	callsPerRetry = 10
	savedRetries  = 64
)

// RetryBudget bounds one tenant's retries. It is safe for concurrent use.
type RetryBudget struct {
	calls atomic.Int64

	mu sync.Mutex
	// used is the number of calls whose retries are spent or forfeited.
	used, retries int64
}

func (b *RetryBudget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	calls := b.calls.Load()
	b.used = max(b.used, calls-savedRetries*callsPerRetry)
	if calls-b.used < callsPerRetry {
		return false
	}
	b.used, b.retries = b.used+callsPerRetry, b.retries+1
	return true
}

// Retries returns the number so far.
func (b *RetryBudget) Retries() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.retries
}

// retryOrFail answers a call with an error, unless it is safe and worth it to try
// again. mayHaveRun says that the node may have got the call.
func (c *Call) retryOrFail(cause *refusal.Error, mayHaveRun bool) {
	r := c.router
	if r.Retries != nil && c.Via == nil && c.retries < maxRetries && (!mayHaveRun || !c.Writes) && time.Until(c.deadline) > retryPause+retryJitter {
		cluster, node := r.keys.Clusters[c.To.Cluster], c.node
		if (c.onReplica && c.retries == 0 || !cluster.Down(node)) && r.parkForRetry(c, cause) {
			cluster.Retried(node)
			return
		}
	}
	r.fail(c, cause)
}

// parkForRetry parks a call for a retry if the budget allows, and reports whether it did. It does not if a later call
// may have overtaken this one, unless both are reads.
func (r *Router) parkForRetry(c *Call, cause *refusal.Error) bool {
	r.earnRetries()
	if c.serial < r.latest && (c.Writes || c.serial < r.latestWrite) || !r.Retries.take() {
		return false
	}
	c.retries++
	r.park(c, rejection{later: true, failure: cause})
	return true
}

// earnRetries adds the router's latest calls to the budget.
func (r *Router) earnRetries() {
	if r.Retries != nil {
		r.Retries.calls.Add(int64(r.serial - r.earned))
		r.earned = r.serial
	}
}
