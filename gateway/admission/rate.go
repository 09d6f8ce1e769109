package admission

import (
	"strconv"
	"time"

	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/usage"
)

const (
	// shortestPace is the shortest wait, so that a throttled pipeline advances by many commands at a time.
	shortestPace = 2 * time.Millisecond
	// retryPace is how often a command asks again when the quota cannot cover it within its deadline.
	retryPace = 50 * time.Millisecond
	// mostAhead bounds what a waiting command pays for those behind it, as a length of time at the quota's rate.
	mostAhead = 5 * time.Millisecond
)

// limitKeys refuses a command on a key that is over its own rate. The refusal is not charged to the tenant's rates, or
// it would slow the tenant's other keys.
func limitKeys(s *session.Session, r *session.Request) (refused *refusal.Error) {
	limit, ok := s.Tenant.Shares.TakeKeys(s.Now(), r.Keys)
	if ok || r.Spec.NeverThrottled {
		return nil
	}
	r.Uncharged = true
	return refusal.By(usage.HotKeyLimit, refusal.Throttled,
		"hot key %s is limited to %d operations a second; the command did not run",
		strconv.Quote(string(limit.Key[:min(len(limit.Key), usage.MaxKeyBytes)])), limit.OpsPerSecond)
}

// pace waits until the rate quotas cover a cost. Nothing is read from the client
// meanwhile, so one that floods costs nothing. When the batch has waited half its
// deadline the answer is THROTTLED, but a command that must run goes into debt.
func pace(s *session.Session, price quota.Cost, mustRun bool) (refused *refusal.Error) {
	t := s.Tenant
	prepaid := &s.Batch.Prepaid
	if t.Shares.Overdrawn() {
		s.Refund()
	}
	// The commands that were read together pay at once, where the tenant can easily afford them.
	if behind := s.Conn.Buffered(); behind > 0 && *prepaid == (quota.Cost{}) {
		all := quota.Cost{Ops: price.Ops * (1 + behind/max(price.Bytes, 1)), Bytes: price.Bytes + behind}
		if t.Shares.TakeSaved(s.Now(), all) {
			*prepaid = all
		}
	}
	if price.Ops <= prepaid.Ops {
		prepaid.Ops, prepaid.Bytes = prepaid.Ops-price.Ops, prepaid.Bytes-price.Bytes
		s.Paid(price.Ops)
		return nil
	}
	for {
		patience := max(0, s.Policy.Timeout()/2-s.Batch.Waited)
		wait, short := t.Shares.Take(s.Now(), price, patience)
		switch {
		case wait <= patience:
			s.Paid(price.Ops)
			if wait > 0 {
				if short == usage.OpsQuota && wait < patience/2 { // Otherwise other clients would reach their deadlines.
					payAhead(s, price)
				}
				holdBack(s, short, min(max(wait, shortestPace), patience))
			}
			return nil
		case patience > 0 && !s.Conn.Ended():
			holdBack(s, short, min(retryPace, patience))
		case mustRun:
			t.Shares.Charge(price)
			s.Paid(price.Ops)
			return nil
		case short == usage.OpsQuota:
			return throttled(short, "ops_per_second", t.Config().Quota.OpsPerSecond)
		default:
			return throttled(short, "bytes_per_second", t.Config().Quota.BytesPerSecond)
		}
	}
}

// payAhead takes operations for the commands that have arrived behind one that must wait, assuming that they are like
// it. They then go to the nodes together, which costs several times less than sending a flood one command at a time.
func payAhead(s *session.Session, each quota.Cost) {
	t := s.Tenant
	most := int(float64(t.Config().Quota.OpsPerSecond) * mostAhead.Seconds() / float64(max(t.Shares.Gateways(), 1)))
	ops := min(s.Conn.Buffered()/max(each.Bytes, 1)*each.Ops, most) - s.Batch.Prepaid.Ops
	if ops > 0 {
		t.Shares.Charge(quota.Cost{Ops: ops})
		s.Batch.Prepaid.Ops += ops
	}
}

func throttled(reason usage.Reason, name string, quota int64) *refusal.Error {
	return refusal.By(reason, refusal.Throttled, "the tenant is over its quota %s of %d; the command did not run, so slow down or raise the quota", name, quota)
}

// holdBack sleeps for d, or longer on a busy machine, and takes the time out of the batch's deadline. short is the
// quota that ran out.
func holdBack(s *session.Session, short usage.Reason, d time.Duration) {
	s.LowerSubscribeBarrier()
	exhausted := s.Tenant.Shares.Exhausted(short)
	waited := s.Sleep(session.ToBatch, d)
	if exhausted {
		s.HeldUp(short, waited)
	}
}
