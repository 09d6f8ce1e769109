package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	reportTimeout     = 5 * time.Second
	lastReportTimeout = 500 * time.Millisecond
)

// report sends tenants' usage until ctx ends, and a last time then. While no tenantd takes a report,
// the counts since it build up for the next.
func (f *feed) report(ctx context.Context, news func(last bool) []usage.Tenant) {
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
			for tenants := range slices.Chunk(news(last), usage.MaxTenants) {
				serial++
				unsent = append(unsent, usage.Report{Gateway: f.gateway, Serial: serial, Tenants: tenants})
			}
		}
		for len(unsent) > 0 && ctx.Err() == nil {
			tenantd := f.tenantds[turn%len(f.tenantds)]
			again, err := f.post(ctx, tenantd, &unsent[0])
			if err != nil && ctx.Err() == nil {
				f.log.Warn("cannot report usage", "tenantd", tenantd.Redacted(), "error", err)
			}
			if again {
				turn++
				break
			}
			unsent = unsent[1:]
		}
	}
}

// post sends a report, and says whether it is worth sending again.
func (f *feed) post(ctx context.Context, tenantd *url.URL, report *usage.Report) (again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	body, err := json.Marshal(report)
	if err != nil {
		return false, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, tenantd.JoinPath(usage.ReportPath).String(), bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header.Set("Authorization", "Bearer "+f.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := f.client.Do(request)
	if err != nil {
		return true, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusNoContent {
		return response.StatusCode >= http.StatusInternalServerError, fmt.Errorf("the answer was %s", response.Status)
	}
	return false, nil
}
