package client

import (
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// savedRetries can be saved up. A client starts with them, so that one with
	// little traffic can retry too.
	savedRetries = 10
	retryPrice   = 100
)

// budget holds retries to a percentage of the commands sent.
type budget struct {
	percent int

	mu      sync.Mutex
	balance int
}

func newBudget(percent int) *budget {
	return &budget{percent: percent, balance: savedRetries * retryPrice}
}

func (b *budget) earn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.balance = min(b.balance+b.percent, savedRetries*retryPrice)
}

func (b *budget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.balance < retryPrice {
		return false
	}
	b.balance -= retryPrice
	return true
}

// newRetryPauses returns the waits before one call's retries. Their jitter keeps
// clients that failed together from returning together.
func newRetryPauses() backoff.ExponentialBackOff {
	return backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 3, MaxInterval: time.Second, RandomizationFactor: 0.5}
}
