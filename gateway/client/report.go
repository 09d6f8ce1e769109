package client

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
)

const (
	// maxReported is the most that a gateway takes for one count in a report.
	maxReported = 100_000_000
	// lastReportTimeout is how long Close waits for the gateway.
	lastReportTimeout = time.Second
	// askAgainAfter is how long a server that takes no reports is left alone. It
	// may be a gateway that is about to be upgraded.
	askAgainAfter = 5 * time.Minute
)

// reporter tells the gateway what a tally has gained. Nothing is told twice, so
// a report whose reply is lost is not sent again.
type reporter struct {
	link  *link
	tally *tally

	closing chan struct{}
	giveUp  context.CancelFunc
	running sync.WaitGroup

	// The goroutine's own.
	told       Stats
	quietUntil time.Time
}

func startReporter(link *link, tally *tally, every time.Duration) *reporter {
	ctx, giveUp := context.WithCancel(context.Background())
	r := &reporter{link: link, tally: tally, closing: make(chan struct{}), giveUp: giveUp}
	r.running.Go(func() {
		defer giveUp()
		for {
			select {
			case <-time.After(every):
				r.report(ctx)
			case <-r.closing:
				r.report(ctx)
				return
			}
		}
	})
	return r
}

// close waits for a last report.
func (r *reporter) close() {
	defer time.AfterFunc(lastReportTimeout, r.giveUp).Stop()
	close(r.closing)
	r.running.Wait()
}

func (r *reporter) report(ctx context.Context) {
	now := r.tally.stats()
	if now == r.told || time.Now().Before(r.quietUntil) {
		return
	}
	// Failures may mean that the gateway is away. An empty report finds out
	// without putting at risk the very counts that tell of it.
	if (now.Timeouts > r.told.Timeouts || now.Errors > r.told.Errors) && r.send(ctx) != answered {
		return
	}
	told := r.told
	var fields []string
	add := func(name string, total int64, told *int64) {
		if n := min(total-*told, maxReported); n > 0 {
			fields, *told = append(fields, name, strconv.FormatInt(n, 10)), *told+n
		}
	}
	add("requests", now.Requests, &told.Requests)
	add("timeouts", now.Timeouts, &told.Timeouts)
	add("errors", now.Errors, &told.Errors)
	add("retries", now.Retries, &told.Retries)
	add("shed", now.Shed, &told.Shed)
	// A report whose reply is lost may have been counted, so its counts are not sent again.
	switch r.send(ctx, fields...) {
	case answered, timedOut, disconnected, abandoned:
		r.told = told
	}
}

func (r *reporter) send(ctx context.Context, fields ...string) outcome {
	cmd := r.link.valkey.B().Arbitrary("LEASEHOLD", "REPORT").Args(fields...).Build()
	results, err := r.link.send(ctx, []valkey.Completed{cmd}, false)
	if err != nil {
		return unsent(err)
	}
	o := classify(results[0])
	if o == failed && results[0].NonValkeyError() == nil {
		r.quietUntil = time.Now().Add(askAgainAfter)
	}
	return o
}
