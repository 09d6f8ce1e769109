package mover

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A node is slow if, twice in a row, it takes more than slowFactor times its best time plus slowMargin
	// to answer.
	slowFactor = 2
	slowMargin = 2 * time.Millisecond
	// The rates are the limits times a factor. Each round of the monitor that finds a slow node multiplies
	// the factor by backOff, down to minRateFactor. Any other round adds recoveryStep, up to 1.
	backOff       = 0.5
	minRateFactor = 1.0 / 16
	recoveryStep  = 0.125

	// A batch has as many keys as the present rate allows in batchTime, within these bounds. A low rate
	// thus also means short stalls for the node's other tenants.
	batchTime                  = 4 * time.Millisecond
	minBatchKeys, maxBatchKeys = 16, 512
)

// Limits are the keys and the bytes that a syncer may handle each second. 0 means no limit.
type Limits struct{ Keys, Bytes int64 }

// pacer holds work to the limits, and to less while nodes are slow. It is safe for
// concurrent use.
type pacer struct {
	mu          sync.Mutex
	limits      Limits
	factor      float64
	keys, bytes *rate.Limiter
	// bypassed is closed during a switch, when no work may wait.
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

// adapt lowers the rates if a node is slow, and otherwise raises them towards the limits.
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

// batchSize returns how many keys a scan should ask for at a time.
func (p *pacer) batchSize() int {
	return int(min(max(float64(p.keys.Limit())*batchTime.Seconds(), minBatchKeys), maxBatchKeys))
}

// bypass ends every wait, present and future, until resume is called.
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

// wait blocks until the rates allow so many keys and bytes. It reserves one burst at a time, so that a change
// of limits soon takes effect.
func (p *pacer) wait(ctx context.Context, keys, bytes int) error {
	p.awaitNodeTime(ctx)
	bypassed := p.bypassSignal()
	for (keys > 0 || bytes > 0) && !isClosed(bypassed) {
		someKeys, someBytes := min(keys, p.keys.Burst()), min(bytes, p.bytes.Burst())
		keys, bytes = keys-someKeys, bytes-someBytes
		now := time.Now()
		delay := max(reserve(p.keys, now, someKeys), reserve(p.bytes, now, someBytes))
		if delay == 0 {
			continue
		}
		select {
		case <-time.After(delay):
		case <-bypassed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// reserve takes count tokens from a limiter, and returns how long to wait for them.
func reserve(limiter *rate.Limiter, now time.Time, count int) time.Duration {
	if count <= 0 {
		return 0
	}
	return limiter.ReserveN(now, count).DelayFrom(now)
}

// awaitNodeTime waits for ctx's nodeTimeBudget, if it has one. A syncer with no limits at all does not wait.
func (p *pacer) awaitNodeTime(ctx context.Context) {
	budget := budgetOf(ctx)
	if budget == nil {
		return
	}
	p.mu.Lock()
	unlimited := p.limits == Limits{}
	p.mu.Unlock()
	if unlimited {
		budget.reset() // Otherwise a limit that is set later would have to make up for all this work.
		return
	}
	p.sleep(ctx, budget.delay())
}

// sleep waits for d, or until the pacer is bypassed or ctx ends.
func (p *pacer) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-p.bypassSignal():
	case <-ctx.Done():
	}
}

func (p *pacer) isBypassed() bool { return isClosed(p.bypassSignal()) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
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

// latency tracks how long one node takes to answer.
type latency struct {
	best    time.Duration
	wasSlow bool
}

// slow records the duration of a round trip, and reports whether both it and the one before were slow.
func (l *latency) slow(took time.Duration) bool {
	if l.best == 0 || took < l.best {
		l.best = took
	}
	before := l.wasSlow
	l.wasSlow = took > slowFactor*l.best+slowMargin
	return before && l.wasSlow
}
