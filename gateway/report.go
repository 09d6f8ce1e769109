package gateway

import (
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	reportTimeout     = 5 * time.Second
	lastReportTimeout = 500 * time.Millisecond
)

// report sends tenants' usage until ctx ends, and then once more. While no tenantd accepts a report, later counts
// accumulate for the next one.
func (f *feed) report(ctx context.Context, takeUsage func(last bool) []usage.Tenant) {
	var unsent []usage.Report
	var serial int64
	stopping := ctx.Done()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	go func() {
		<-stopping
		time.AfterFunc(lastReportTimeout, cancel)
	}()
	for turn, tick, last := 0, time.Tick(usage.ReportEvery), false; !last; {
		select {
		case <-stopping:
			last = true
		case <-tick:
		}
		if len(unsent) == 0 || last {
			for tenants := range slices.Chunk(takeUsage(last), usage.MaxTenants) {
				serial++
				unsent = append(unsent, usage.Report{Gateway: f.gateway, Serial: serial, Tenants: tenants})
			}
		}
		for len(unsent) > 0 && ctx.Err() == nil {
			tenantd := f.tenantds[turn%len(f.tenantds)]
			retry, err := f.post(ctx, tenantd.JoinPath(usage.ReportPath), &unsent[0], reportTimeout)
			if err != nil && ctx.Err() == nil {
				f.log.Warn("cannot report usage", "tenantd", tenantd.Redacted(), "error", err)
			}
			if retry {
				turn++
				break
			}
			unsent = unsent[1:]
		}
	}
}
