package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/snapshot"
)

// heartbeatRetry is short, because a tenantd that has just come back takes every gateway for silent until it hears from it.
const heartbeatRetry = 250 * time.Millisecond

// sendHeartbeats tells any one tenantd that the gateway is alive, until ctx ends. Once stop has
// ended they say that it is draining, and the last is sent even if ctx has ended first.
func (f *feed) sendHeartbeats(ctx, stop context.Context, directory *tenant.Directory) {
	turn, stopping := 0, stop.Done()
	beat := func(ctx context.Context, timeout time.Duration) (sent bool) {
		if !directory.Ready() {
			return false
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		heartbeat := snapshot.Heartbeat{Gateway: f.gateway, Name: f.name, Pool: f.pool, Draining: stop.Err() != nil, Obstacles: directory.Obstacles()}
		// The polls log why a tenantd does not answer.
		if sent = f.sendHeartbeat(ctx, f.tenantds[turn%len(f.tenantds)], heartbeat); !sent {
			turn++
		}
		return sent
	}
	for ctx.Err() == nil {
		rest := snapshot.HeartbeatEvery
		if !beat(ctx, snapshot.HeartbeatEvery) {
			rest = heartbeatRetry
		}
		select {
		case <-stopping:
			stopping = nil
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
	for range f.tenantds {
		if beat(context.WithoutCancel(ctx), lastReportTimeout/time.Duration(len(f.tenantds))) {
			return
		}
	}
}

func (f *feed) sendHeartbeat(ctx context.Context, tenantd *url.URL, heartbeat snapshot.Heartbeat) bool {
	body, err := json.Marshal(heartbeat)
	if err != nil {
		return false
	}
	response, err := f.send(ctx, http.MethodPost, tenantd.JoinPath(snapshot.HeartbeatPath), body)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode < http.StatusInternalServerError // a refusal would only be repeated
}
