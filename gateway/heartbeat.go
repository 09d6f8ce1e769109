package gateway

import (
	"context"
	"time"

	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/snapshot"
)

// heartbeatRetry is short, because a tenantd that has just come back takes every gateway for silent until it hears from it.
const heartbeatRetry = 250 * time.Millisecond

// sendHeartbeats tells any one tenantd that the gateway is alive, until ctx ends. Once stop has ended, the heartbeats
// say that the gateway is draining. A last one is sent after ctx has ended.
func (f *feed) sendHeartbeats(ctx, stop context.Context, directory *tenant.Directory) {
	turn, stopping := 0, stop.Done()
	beat := func(ctx context.Context, timeout time.Duration) (sent bool) {
		if !directory.Ready() {
			return false
		}
		heartbeat := snapshot.Heartbeat{Gateway: f.gateway, Name: f.name, Pool: f.pool, Draining: stop.Err() != nil, Obstacles: directory.Obstacles()}
		tenantd := f.tenantds[turn%len(f.tenantds)]
		// The error is dropped, because the polls already log why a tenantd does not answer.
		retry, _ := f.post(ctx, tenantd.JoinPath(snapshot.HeartbeatPath), heartbeat, timeout)
		if retry {
			turn++
		}
		return !retry
	}
	for ctx.Err() == nil {
		pause := snapshot.HeartbeatEvery
		if !beat(ctx, snapshot.HeartbeatEvery) {
			pause = heartbeatRetry
		}
		select {
		case <-stopping:
			stopping = nil
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	for range f.tenantds {
		if beat(context.WithoutCancel(ctx), lastReportTimeout/time.Duration(len(f.tenantds))) {
			return
		}
	}
}
