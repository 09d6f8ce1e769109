package quota

import "time"

const (
	// burstSeconds of a rate can be saved up.
	burstSeconds = 1
	// Saved operations spent at full speed would fill the queues that neighbours share. So only partAtOnce of the
	// quota, and at least leastAtOnce, goes through at once. The rest goes at peakRate times the quota.
	peakRate    = 2
	partAtOnce  = 0.1
	leastAtOnce = 1024
	// demandFactor is how much more than it uses a gateway asks for. Other gateways cannot have that margin, so it
	// is small, and savings cover the rest of a sudden rise.
	demandFactor = 1.1
)

// bucket is a token bucket that fills at one gateway's share of a rate. A command needs only a balance above zero,
// and may leave a debt, so no cost is too large ever to be admitted.
type bucket struct {
	quota, rate, burst float64
	tokens             float64
	filled             time.Time
	// owed is a debt that is paid off gradually, so that commands are admitted meanwhile.
	owed float64
	// empty is true if the last command found no balance. capped is true if the last share was less than the
	// gateway asked for.
	empty, capped bool

	// used is the tokens taken since the last request to the ledger. ranShort is true if a command has found no
	// balance since then.
	used     float64
	ranShort bool
}

// newPeak returns the bucket that spreads out what was saved of a quota of operations.
func newPeak(quota float64) bucket {
	atOnce := max(partAtOnce*quota, leastAtOnce)
	return bucket{quota: quota, rate: peakRate * quota, burst: atOnce, tokens: atOnce}
}

// setQuota starts afresh on an even share. A debt run up at another rate could
// take any time to pay at this one, and is forgiven.
func (b *bucket) setQuota(quota float64, gateways int) {
	if quota != b.quota {
		even := quota / float64(gateways)
		*b = bucket{quota: quota, rate: even, burst: even * burstSeconds, tokens: even * burstSeconds}
	}
}

func (b *bucket) setRate(now time.Time, rate float64, gateways int) {
	b.fill(now)
	b.rate, b.burst = rate, max(rate, b.quota/float64(gateways))*burstSeconds
	b.tokens = min(b.tokens, b.burst)
}

func (b *bucket) fill(now time.Time) {
	if elapsed := now.Sub(b.filled); elapsed > 0 {
		income := elapsed.Seconds() * b.rate
		b.tokens += income
		if b.owed > 0 {
			b.repay(income / 2)
		}
		b.tokens, b.filled = min(b.burst, b.tokens), now
	}
}

// repay pays at least an amount of what is owed, and more while that leaves a tenth of the savings.
func (b *bucket) repay(least float64) {
	paid := min(b.owed, max(least, b.tokens-b.burst/10))
	b.tokens, b.owed = b.tokens-paid, b.owed-paid
}

// wait returns the time until there is a balance, up to an hour.
func (b *bucket) wait(now time.Time) time.Duration {
	b.fill(now)
	b.empty = b.tokens <= 0
	if !b.empty {
		return 0
	}
	b.ranShort = true
	return b.timeFor(-b.tokens)
}

// covers reports whether an amount is a small part of the balance, so that others will hardly miss it.
func (b *bucket) covers(now time.Time, amount int) bool {
	const part = 8
	b.fill(now)
	return float64(part*amount) < b.tokens
}

// timeFor returns how long it takes to earn an amount, up to an hour.
func (b *bucket) timeFor(amount float64) time.Duration {
	if amount >= b.rate*time.Hour.Seconds() {
		return time.Hour
	}
	return 1 + time.Duration(amount/b.rate*float64(time.Second))
}

func (b *bucket) take(cost float64) {
	b.tokens -= cost
	b.used += cost
}

// light reports whether the tokens used since the last request, plus more, are light traffic for a period.
func (b *bucket) light(more float64, period time.Duration, gateways int) bool {
	return b.used+more <= lightPart*b.quota/float64(max(gateways, leastGateways))*period.Seconds() && b.tokens >= 0 && b.owed == 0 && !b.ranShort
}

// demand returns the rate to ask for, and starts a new period. Clients that are
// held back do not show how much they want, so it may be anything.
func (b *bucket) demand(period time.Duration) float64 {
	demand := min(b.quota, demandFactor*max(b.used, 0)/period.Seconds())
	if b.ranShort || b.tokens < 0 || b.owed > 0 {
		demand = b.quota
	}
	b.used, b.ranShort = 0, false
	return demand
}
