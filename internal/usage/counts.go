package usage

import (
	"math/bits"
	"time"
)

// Reason is why a command or a connection failed, or was held up. Reasons are stored
// by number, so new ones go at the end.
type Reason uint8

// The reasons. Those up to NodeShare are quotas and guards, whose errors are called refusals.
const (
	OpsQuota Reason = iota
	BytesQuota
	ConnectionQuota
	MemoryQuota
	HotKeyLimit
	// WouldStall is for arguments that would keep a node from serving others.
	WouldStall
	RunawayScript
	// GatewayLimit is for a bound on what a tenant can make one gateway hold.
	GatewayLimit
	// NodeShare is for a slow command whose turn on a shared node did not come by its deadline.
	NodeShare
	// NodeDown is for a command whose node or cluster does not serve, or whose connection to it broke.
	NodeDown
	// Timeout is for a command whose node was too slow to answer it, or what had to come before it, by its deadline.
	Timeout
	// NodeFull is for a write that a node had no memory for, although the tenant was within its quota.
	NodeFull
	// FaultRule is for a command that a fault rule delayed or refused.
	FaultRule
	// Migration is for a command that the switch of a migration held up.
	Migration
	// ControlPlane is for a command that needed tenantd, when none answered.
	ControlPlane
	CrossSlot
	// NotAllowed is for a command that tenants are not offered, or that the credential or the policy denies.
	NotAllowed
	// CommandError is for an error that a plain Valkey would have given too, such as WRONGTYPE.
	CommandError
	reasons
)

// String returns the reason's name in the API and in metrics.
func (r Reason) String() string {
	return [reasons]string{
		"ops_quota", "bytes_quota", "connection_quota", "memory_quota", "hot_key", "would_stall", "runaway_script", "gateway_limit", "node_share",
		"node_down", "timeout", "node_full", "fault_rule", "migration", "control_plane", "cross_slot", "not_allowed", "command_error",
	}[r]
}

// ParseReason returns the reason with a name. It reports false for one that only a later release has.
func ParseReason(name string) (Reason, bool) {
	for r := range reasons {
		if r.String() == name {
			return r, true
		}
	}
	return 0, false
}

// ByReason has a count for each Reason.
type ByReason [reasons]int64

// Refusals returns the counts of the reasons that are quotas or guards.
func (b ByReason) Refusals() []int64 { return b[:NodeShare+1] }

// Sum adds up the counts.
func (b ByReason) Sum() (sum int64) {
	for _, n := range b {
		sum += n
	}
	return sum
}

// Latencies counts commands by the time from their being read to their reply.
// Each bucket's bound is twice the one before, and the last has none.
type Latencies [20]int64

const firstBound = 32 * time.Microsecond

// LatencyBucket returns the index in Latencies for a time.
func LatencyBucket(d time.Duration) int {
	return min(bits.Len64(uint64(max(d, 0)/firstBound)), len(Latencies{})-1)
}

// LatencyBound returns the time below which a bucket's commands were answered.
func LatencyBound(bucket int) time.Duration { return firstBound << bucket }

// Quantile estimates the time within which a fraction of the commands were
// answered. It is 0 where there were none.
func (l *Latencies) Quantile(fraction float64) time.Duration {
	var total int64
	for _, n := range l {
		total += n
	}
	rank, from := fraction*float64(total), time.Duration(0)
	for bucket, n := range l {
		to := LatencyBound(bucket)
		if n > 0 && rank <= float64(n) {
			return from + time.Duration(float64(to-from)*rank/float64(n))
		}
		rank, from = rank-float64(n), to
	}
	return 0
}
