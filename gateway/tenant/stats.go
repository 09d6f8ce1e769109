package tenant

import (
	"encoding/json"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/internal/usage"
)

const (
	// A gateway samples its counts every statsTick while clients are active. It writes them to the ledger when the
	// clients stop. Meanwhile it writes them at every tick if the tenant has other gateways, and otherwise every
	// announceEvery.
	statsTick = time.Second
	// statsFresh is how long INFO reuses the figures that it has read of other gateways.
	statsFresh = 250 * time.Millisecond
)

// These start the names of counts. A command's name follows CommandStat, and then a space and the field.
const (
	CommandStat = "cmdstat_"
	ErrorStat   = "errorstat_"
)

// Gauges are the figures of INFO that hold for a moment.
type Gauges struct {
	Connected int64 `json:"connected"`
	Blocked   int64 `json:"blocked,omitempty"`
	Tracking  int64 `json:"tracking,omitempty"`
	PubSub    int64 `json:"pubsub,omitempty"`
	Watching  int64 `json:"watching,omitempty"`
	// These are for each second.
	Commands      float64 `json:"commands,omitempty"`
	ReceivedBytes float64 `json:"received_bytes,omitempty"`
	SentBytes     float64 `json:"sent_bytes,omitempty"`
}

func (g *Gauges) add(more Gauges) {
	g.Connected, g.Blocked, g.Tracking = g.Connected+more.Connected, g.Blocked+more.Blocked, g.Tracking+more.Tracking
	g.PubSub, g.Watching = g.PubSub+more.PubSub, g.Watching+more.Watching
	g.Commands, g.ReceivedBytes, g.SentBytes = g.Commands+more.Commands, g.ReceivedBytes+more.ReceivedBytes, g.SentBytes+more.SentBytes
}

// Stats are a tenant's figures over all gateways, which add their counts to the ledger. So the counts
// outlast any one gateway, and never fall. It is safe for concurrent use.
type Stats struct {
	tenant  *Tenant
	gateway string
	ledger  *ledger.Ledger
	ticking *periodic.Job
	// scheduled says that ticks are under way.
	scheduled atomic.Bool

	// mu is held during a report.
	mu sync.Mutex
	// sampled is this gateway's totals at the last tick, and rates what they came to since the one before.
	sampled, rates Gauges
	sampledAt      time.Time
	// reported are this gateway's counts that the ledger has, or that are in unconfirmed.
	reported    map[string]int64
	unconfirmed ledger.StatsReport
	reportedAt  time.Time
	// elsewhere is all that other gateways and earlier ones have counted, and others their gauges, as of readAt.
	elsewhere map[string]int64
	others    Gauges
	readAt    time.Time
}

func (t *Tenant) newStats(gateway string, tenantLedger *ledger.Ledger) *Stats {
	s := &Stats{tenant: t, gateway: gateway, ledger: tenantLedger, sampledAt: time.Now()}
	s.elsewhere = map[string]int64{ledger.StatsSince: time.Now().Unix()}
	// A tenant that comes back to this gateway must not repeat a serial.
	s.unconfirmed.Serial = time.Now().UnixMicro()
	s.ticking = periodic.New(s.tick)
	return s
}

// Changed says that the figures have changed.
func (s *Stats) Changed() {
	if !s.scheduled.Load() && !s.scheduled.Swap(true) {
		s.ticking.Within(statsTick)
	}
}

// Read returns the counts, by their names in INFO, and the gauges. This gateway's part is up to date.
// While the ledger is away, the rest is as it was last read.
func (s *Stats) Read() (map[string]int64, Gauges) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) > statsFresh {
		s.reportLocked(3*announceEvery, true)
		s.readAt = time.Now()
	}
	counts, gauges := s.ownCounts(), s.ownGaugesLocked()
	for name, n := range s.elsewhere {
		counts[name] += n
	}
	gauges.add(s.others)
	return counts, gauges
}

func (s *Stats) tick() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, now := s.tenant.Metrics, time.Now()
	s.scheduled.Store(false)
	last, seconds := s.sampled, min(now.Sub(s.sampledAt), 2*statsTick).Seconds()
	s.sampledAt, s.sampled = now, Gauges{Commands: float64(m.Commands.Load()), ReceivedBytes: float64(m.ReceivedBytes.Load()), SentBytes: float64(m.SentBytes.Load())}
	s.rates = (Gauges{})
	if s.sampled == last {
		return s.reportIdleLocked()
	}
	s.rates.Commands = (s.sampled.Commands - last.Commands) / seconds
	s.rates.ReceivedBytes, s.rates.SentBytes = (s.sampled.ReceivedBytes-last.ReceivedBytes)/seconds, (s.sampled.SentBytes-last.SentBytes)/seconds
	if s.tenant.Shares.Gateways() > 1 || now.Sub(s.reportedAt) >= announceEvery {
		s.reportLocked(3*announceEvery, false)
	}
	return statsTick
}

// reportIdleLocked makes the report that follows the last activity, and returns the wait for the next.
func (s *Stats) reportIdleLocked() time.Duration {
	switch {
	case !s.reportLocked(3*idleAnnounceEvery, false):
		return announceEvery
	case s.tenant.Clients.Count() > 0:
		return idleAnnounceEvery
	}
	return periodic.Never
}

// reportLocked reports whether the ledger has all of this gateway's counts.
func (s *Stats) reportLocked(lapse time.Duration, read bool) bool {
	r := &s.unconfirmed
	r.Gauges, _ = json.Marshal(s.ownGaugesLocked()) // It has only numbers.
	r.TTL, s.reportedAt = lapse, time.Now()
	if r.Added != nil {
		if _, answered := s.ledger.ReportStats(s.gateway, *r, false); !answered {
			return false
		}
	}
	counts := s.ownCounts()
	r.Serial, r.Added = r.Serial+1, make(map[string]int64)
	for name, n := range counts {
		if n != s.reported[name] {
			r.Added[name] = n - s.reported[name]
		}
	}
	s.reported = counts
	all, answered := s.ledger.ReportStats(s.gateway, *r, read)
	if answered {
		r.Added = nil
	}
	if answered && read {
		s.adoptLocked(all)
	}
	return answered
}

func (s *Stats) adoptLocked(all ledger.Stats) {
	s.elsewhere, s.others = all.Counts, Gauges{}
	for name, n := range s.reported {
		s.elsewhere[name] = max(0, s.elsewhere[name]-n) // A ledger that has been lost starts again.
	}
	for _, text := range all.Gauges {
		var theirs Gauges
		if json.Unmarshal(text, &theirs) == nil {
			s.others.add(theirs)
		}
	}
}

func (s *Stats) ownCounts() map[string]int64 {
	m := s.tenant.Metrics
	counts := map[string]int64{
		"total_connections_received": m.SignIns.Load(), "rejected_connections": m.Counts().Errors[usage.ConnectionQuota],
		"total_commands_processed": m.Commands.Load(), "total_net_input_bytes": m.ReceivedBytes.Load(), "total_net_output_bytes": m.SentBytes.Load(),
		"keyspace_hits": m.Hits.Load(), "keyspace_misses": m.Misses.Load(), "evicted_keys": m.Evictions.Load(),
	}
	for code, n := range m.Errors() {
		counts[ErrorStat+code] = n
		counts["total_error_replies"] += n
	}
	for _, c := range m.ByCommand.All() {
		name := CommandStat + c.Spec.Name
		maps.Copy(counts, map[string]int64{name + " calls": c.Calls, name + " usec": c.Took.Microseconds(), name + " rejected_calls": c.Rejected, name + " failed_calls": c.Failed})
	}
	return counts
}

func (s *Stats) ownGaugesLocked() Gauges {
	gauges := s.rates
	count := func(gauge *int64, is bool) {
		if is {
			*gauge++
		}
	}
	for _, client := range s.tenant.Clients.local() {
		gauges.Connected++
		count(&gauges.Blocked, client.Blocked)
		count(&gauges.Tracking, client.Tracking)
		count(&gauges.PubSub, client.Type() == "pubsub")
		count(&gauges.Watching, client.Watched > 0)
	}
	return gauges
}

// close makes a last report, in which no client counts, unless the ledger is slow to take it.
func (s *Stats) close() {
	reported := make(chan struct{})
	go func() { // It ends at the latest when the tenant closes its pools.
		defer close(reported)
		s.ticking.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.tenant.Metrics.SignIns.Load() > 0 {
			s.reportLocked(time.Millisecond, false)
		}
	}()
	select {
	case <-reported:
	case <-time.After(closeWait):
	}
}
