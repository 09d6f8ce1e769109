package transfer

import (
	"context"
	"time"
)

const (
	// A pipeline has at most maxBatchCommands commands, and about maxBatchBytes bytes.
	maxBatchCommands, maxBatchBytes = 256, 512 << 10
	// batchesPerSecond keeps each pipeline short enough that a gateway need not hold it back.
	batchesPerSecond = 10
)

// rateLimiter keeps a job to its part of the tenant's rate quotas, so that the tenant's own clients have the rest.
type rateLimiter struct {
	opsPerSecond, bytesPerSecond float64
	// next is the earliest time at which the next pipeline may be sent.
	next time.Time
}

func (j *Job) newRateLimiter() *rateLimiter {
	part := float64(j.RatePercent) / 100
	return &rateLimiter{opsPerSecond: part * float64(j.Tenant.Quota.OpsPerSecond), bytesPerSecond: part * float64(j.Tenant.Quota.BytesPerSecond)}
}

func (p *rateLimiter) batchCommands() int {
	return int(max(1, min(p.opsPerSecond/batchesPerSecond, maxBatchCommands)))
}

func (p *rateLimiter) batchBytes() int {
	return int(min(p.bytesPerSecond/batchesPerSecond, maxBatchBytes))
}

// wait returns when the next pipeline may be sent.
func (p *rateLimiter) wait(ctx context.Context) error { return sleepUntil(ctx, p.next) }

// spend counts a pipeline that was sent.
func (p *rateLimiter) spend(commands, bytes int) {
	// framingBytes is about what a command and its reply have besides keys and values.
	const framingBytes = 64
	if earliest := time.Now().Add(-time.Second / batchesPerSecond); p.next.Before(earliest) {
		p.next = earliest
	}
	seconds := max(float64(commands)/p.opsPerSecond, float64(bytes+commands*framingBytes)/p.bytesPerSecond)
	p.next = p.next.Add(time.Duration(seconds * float64(time.Second)))
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
	case <-ctx.Done():
	}
	return ctx.Err()
}
