package metrics

import (
	"iter"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"

	"example.com/leasehold/gateway/resp"
)

// errorCodes are the first words of errors that are counted apart. A script can make
// up codes, so the last stands for all others.
var errorCodes = [...]string{"ERR", "WRONGTYPE", "NOPERM", "NOSCRIPT", "EXECABORT", "CROSSSLOT", "OOM", "THROTTLED", "UNAVAILABLE", "TIMEOUT", "other"}

// Tenant holds one tenant's series. They are read at each scrape, and kept out of
// Prometheus's vectors, which have one lock for all tenants.
type Tenant struct {
	Tally
	Resent, Connections atomic.Int64
	// SignIns counts the connections that there have been.
	SignIns   atomic.Int64
	ByCommand ByCommand

	errors      [len(errorCodes)]atomic.Int64
	reportLimit *rate.Limiter
}

// NewTenant returns series that have counted nothing.
func NewTenant() *Tenant {
	return &Tenant{reportLimit: rate.NewLimiter(maxReportedPerSecond, maxReportedAtOnce)}
}

// CountError counts an error reply.
func (t *Tenant) CountError(reply []byte) {
	i := slices.Index(errorCodes[:], string(resp.ErrorCode(reply)))
	if i < 0 {
		i = len(errorCodes) - 1
	}
	t.errors[i].Add(1)
}

// Errors gives the count for each code that has occurred.
func (t *Tenant) Errors() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for i, code := range errorCodes {
			if n := t.errors[i].Load(); n > 0 && !yield(code, n) {
				return
			}
		}
	}
}
