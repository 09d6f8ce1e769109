package mover

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A node is slow when it takes slowFactor times its best and slowMargin more to
	// answer, twice running. The rates then fall by backOff, down to leastFactor,
	// and otherwise regain recovery of the limits with each look.
	slowFactor    = 2
	slowMargin    = 2 * time.Millisecond
	backOff       = 0.5
	minRateFactor = 1.0 / 16
	recoveryStep  = 0.125

	// A batch has the keys of batchTime at the present rate, so that a low rate also
	// means short stalls for the node's other tenants.
	batchTime                  = 4 * time.Millisecond
	minBatchKeys, maxBatchKeys = 16, 512
)

// Limits bound a syncer's work in each second. 0 is no limit.
type Limits struct{ Keys, Bytes int64 }

// pacer holds work to the limits, and to less while nodes are slow. It is safe for
// concurrent use.
type pacer struct {
	mu          sync.Mutex
	limits      Limits
	factor      float64
	keys, bytes *rate.Limiter
	// bypassed is closed while nothing may wait.
	bypassed chan struct{}
}

func newPacer(limits Limits) *pacer {
	p := &pacer{factor: 1, bypassed: make(chan struct{}), keys: rate.NewLimiter(rate.Inf, 2*minBatchKeys), bytes: rate.NewLimiter(rate.Inf, chunkBytes)}
	p.setLimits(limits)
	return p
}

func (p *pacer) setLimits(limits Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limits = limits
	p.applyLocked()
}

// adapt takes the verdict of one look at the nodes.
func (p *pacer) adapt(slow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slow {
		p.factor = max(minRateFactor, p.factor*backOff)
	} else {
		p.factor = min(1, p.factor+recoveryStep)
	}
	p.applyLocked()
}

func (p *pacer) applyLocked() {
	for limiter, limit := range map[*rate.Limiter]int64{p.keys: p.limits.Keys, p.bytes: p.limits.Bytes} {
		if limit == 0 {
			limiter.SetLimit(rate.Inf)
		} else {
			limiter.SetLimit(rate.Limit(p.factor * float64(limit)))
		}
	}
}

func (p *pacer) rateFactor() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.factor
}

// batchSize returns how many keys to take at a time.
func (p *pacer) batchSize() int {
	return int(min(max(float64(p.keys.Limit())*batchTime.Seconds(), minBatchKeys), maxBatchKeys))
}

// bypass ends all waiting, until resume is called.
func (p *pacer) bypass() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.bypassed)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.bypassed = make(chan struct{})
	}
}

// wait returns when the limits cover some work. It takes a burst at a time, so
// that a new limit soon applies.
func (p *pacer) wait(ctx context.Context, keys, bytes int) error {
	p.awaitNodeTime(ctx)
	rush := p.bypassSignal()
	for keys > 0 || bytes > 0 {
		now, someKeys, someBytes := time.Now(), min(keys, p.keys.Burst()), min(bytes, p.bytes.Burst())
		keys, bytes = keys-someKeys, bytes-someBytes
		select {
		case <-rush:
			return nil
		default:
		}
		var delay time.Duration
		for limiter, count := range map[*rate.Limiter]int{p.keys: someKeys, p.bytes: someBytes} {
			if count > 0 {
				delay = max(delay, limiter.ReserveN(now, count).DelayFrom(now))
			}
		}
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-rush:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// awaitNodeTime keeps bulk work to its share of the nodes' time, unless the syncer has no limits at all.
func (p *pacer) awaitNodeTime(ctx context.Context) {
	p.mu.Lock()
	unlimited := p.limits == Limits{}
	p.mu.Unlock()
	s := budgetOf(ctx)
	if s == nil {
		return
	}
	if unlimited {
		s.reset() // or a limit that is set later would have all this work to make up for
		return
	}
	p.sleep(ctx, s.delay())
}

// sleep waits for a while, unless work is hurried.
func (p *pacer) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-p.bypassSignal():
	case <-ctx.Done():
	}
}

func (p *pacer) isBypassed() bool {
	select {
	case <-p.bypassSignal():
		return true
	default:
		return false
	}
}

func (p *pacer) bypassSignal() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bypassed
}

// latency follows one node's answers.
type latency struct {
	best    time.Duration
	wasSlow bool
}

// slow takes the time of an answer, and reports whether latency has risen.
func (l *latency) slow(took time.Duration) bool {
	if l.best == 0 || took < l.best {
		l.best = took
	}
	before := l.wasSlow
	l.wasSlow = took > slowFactor*l.best+slowMargin
	return before && l.wasSlow
}
