package tenant

import (
	"context"
	"runtime/metrics"
	"time"

	"example.com/leasehold/gateway/fair"
	"example.com/leasehold/internal/usage"
)

const (
	// The gateway is saturated if its goroutines wait this long for a core, on average.
	coreWait = 100 * time.Microsecond
	// bytesPerWork cost about as much as one operation.
	bytesPerWork = 4 << 10
	// restingTick is the time between looks while no two tenants are busy.
	restingTick = 250 * time.Millisecond
)

// served is a tenant's totals at the arbiter's last look.
type served struct {
	counts usage.Counts
	waited time.Duration
}

// Arbitrate shares the gateway and the clusters between tenants until ctx ends.
func (d *Directory) Arbitrate(ctx context.Context) {
	var arbiter fair.Arbiter
	var cores coreWaits
	var loads []fair.Load
	for last, wait := time.Now(), restingTick; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		now := time.Now()
		loads = loads[:0]
		for _, t := range d.tenants() {
			if t.Metrics.Latency.Sum() != t.served.waited {
				loads = append(loads, t.load(now.Sub(last)))
			}
		}
		if last, wait = now, restingTick; len(loads) > 1 {
			wait = fair.Tick
		}
		arbiter.Judge(loads, len(loads) > 1 && cores.mean() > coreWait)
	}
}

func (t *Tenant) load(elapsed time.Duration) fair.Load {
	now := served{t.Metrics.Counts(), t.Metrics.Latency.Sum()}
	counts := now.counts
	counts.Add(&t.served.counts, -1)
	load := fair.Load{Turn: &t.Turn, UnderWay: float64(now.waited-t.served.waited) / float64(elapsed), Hindered: t.faults.Delays()}
	t.served = now

	var network time.Duration
	for _, cluster := range t.keys().Clusters {
		load.Clusters, network = append(load.Clusters, cluster.Config().Name), max(network, cluster.RoundTrip())
	}
	var commands float64
	for _, n := range counts.Latency {
		commands += float64(n)
	}
	work := max(commands, float64(counts.Operations), 1) + float64(counts.ReceivedBytes+counts.SentBytes)/bytesPerWork
	load.Commands, load.Work = max(commands, 1)/elapsed.Seconds(), work/elapsed.Seconds()
	load.Queue = time.Duration(load.UnderWay/load.Commands*float64(time.Second)) - 2*network
	return load
}

// coreWaits follows how long goroutines that could run have had to wait.
type coreWaits struct{ count, seconds float64 }

// mean returns the mean wait since the last call.
func (w *coreWaits) mean() time.Duration {
	sample := []metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(sample)
	var now coreWaits
	histogram := sample[0].Value.Float64Histogram()
	for i, n := range histogram.Counts {
		now.count, now.seconds = now.count+float64(n), now.seconds+float64(n)*max(histogram.Buckets[i], 0)
	}
	mean := (now.seconds - w.seconds) / max(now.count-w.count, 1)
	*w = now
	return time.Duration(mean * float64(time.Second))
}
