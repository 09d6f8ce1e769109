package session

import (
	"time"

	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// tally counts a connection's replies, and adds them to its tenant's totals once
// for each batch.
type tally struct {
	task   *loop.Task
	tenant *tenant.Tenant // nil before sign-in

	hits, misses int64
	// onKeys says that one of the replies was to a command on keys.
	onKeys bool
	// queued counts nodes' replies to commands that are always quick, and queuedFor is their total time, nearly all of
	// it in queues.
	queued    int
	queuedFor time.Duration
	// free is the bytes of replies, not yet sent, that are not to be charged.
	free int
	// run counts the latest consecutive replies that fell in the same bucket of latency, and waited is their total
	// latency.
	bucket int
	run    int64
	waited time.Duration
	// holds counts the latest consecutive commands that were held up for the same reason, and held has their total
	// time.
	holds int64
	held  hold
	// commands counts the replies to each command. Its first kinds elements are in use.
	commands [2]metrics.NamedCount
	kinds    int
	// The hot key tracker's next sample is taken after skip more replies, and stands for gap replies.
	skip, gap int
}

func (t *tally) count(r *Request, reply []byte, now time.Time, fromNode bool) {
	if r.tenant != t.tenant || r.tenant == nil {
		return
	}
	if !r.arrived.IsZero() {
		t.countLatency(now.Sub(r.arrived))
	}
	if r.held.time > 0 || r.Trouble.Delay > 0 {
		if r.Trouble.Delay >= leastHold {
			t.countHold(r.held.add(r.Trouble.DelayReason, r.Trouble.Delay))
		}
		t.countHold(r.held)
	}
	var took time.Duration
	if !r.started.IsZero() {
		took = now.Sub(r.started)
		if fromNode && r.call.Timer == nil {
			t.queued, t.queuedFor = t.queued+1, t.queuedFor+took
		}
	}
	if r.Spec != nil && r.Spec.Handling != command.Container {
		t.countCommand(r, took, resp.IsError(reply))
	}
	if r.admitted {
		t.countValues(r.Spec, reply)
	} else if r.Uncharged && !r.Silent {
		t.free += len(reply)
	}
	if r.keyCount > 0 {
		t.onKeys = true
		t.sample(r, r.size+len(reply))
		r.recordUses(reply, now)
	}
}

func (t *tally) countLatency(latency time.Duration) {
	if bucket := usage.LatencyBucket(latency); bucket != t.bucket {
		t.endRun()
		t.bucket = bucket
	}
	t.run, t.waited = t.run+1, t.waited+latency
}

func (t *tally) countHold(h hold) {
	if h.time == 0 {
		return
	}
	if h.reason != t.held.reason {
		t.publishHolds()
	}
	t.holds, t.held = t.holds+1, hold{h.reason, t.held.time + h.time}
}

func (t *tally) publishHolds() {
	if t.holds > 0 {
		t.tenant.Metrics.Waited(t.held.reason, t.holds, t.held.time)
		t.holds, t.held.time = 0, 0
	}
}

func (t *tally) countCommand(r *Request, took time.Duration, failed bool) {
	at := 0
	for at < t.kinds && t.commands[at].Spec != r.Spec {
		at++
	}
	if at == len(t.commands) {
		t.publishCommands()
		at = 0
	}
	if at == t.kinds {
		t.commands[at], t.kinds = metrics.NamedCount{Spec: r.Spec}, at+1
	}
	c := &t.commands[at]
	if r.failed {
		c.Errors++
	}
	if r.held.time > 0 {
		c.Waits++
	}
	if r.admitted || !failed {
		c.Operations += int64(max(r.keyCount, 1))
	}
	switch {
	case failed && !r.admitted:
		c.Rejected++
	case failed:
		c.Calls, c.Failed, c.Took = c.Calls+1, c.Failed+1, c.Took+took
	default:
		c.Calls, c.Took = c.Calls+1, c.Took+took
	}
}

func (t *tally) publishCommands() {
	if t.kinds > 0 {
		t.tenant.Metrics.ByCommand.Add(t.commands[:t.kinds])
		t.kinds = 0
	}
}

// countValues counts what a read found.
func (t *tally) countValues(spec *command.Spec, reply []byte) {
	if spec.Merge == command.MergeValues {
		nulls := resp.Nulls(reply)
		t.hits, t.misses = t.hits+int64(resp.Length(reply)-nulls), t.misses+int64(nulls)
		return
	}
	if found, counts := foundValue(spec, reply); found {
		t.hits++
	} else if counts {
		t.misses++
	}
}

// foundValue reports whether a reply is a hit. counts is false if it is neither a hit nor a miss.
func foundValue(spec *command.Spec, reply []byte) (found, counts bool) {
	if !spec.Reads || len(spec.KeySpecs) == 0 || len(reply) < 2 || reply[0] == '-' || reply[0] == ':' || reply[0] == '+' {
		return false, false
	}
	empty := reply[1] == '0' && (reply[0] == '*' || reply[0] == '%' || reply[0] == '~')
	return !empty && !resp.IsNull(reply), true
}

func (t *tally) sample(r *Request, size int) {
	sample := hotkey.Sample{Key: r.key, Database: r.database, Keys: r.keyCount, Bytes: size, Commands: 1}
	if size < hotkey.HeavyBytes {
		if t.gap == 0 {
			t.gap = t.tenant.Hot.Gap()
			t.skip = t.gap
		}
		t.skip--
		if t.skip > 0 {
			return
		}
		sample.Commands, t.gap = t.gap, 0
	}
	t.tenant.Hot.Observe(sample)
}

func (t *tally) endRun() {
	if t.run > 0 {
		t.tenant.Metrics.Latency.Add(t.bucket, t.run, t.waited)
		t.run, t.waited = 0, 0
	}
}

// publish adds the counts to the tenant's totals, and charges the quota for the bytes sent and for deliveries. A
// delivery is a batch of pushes, which cost a node a write that no command has paid for.
func (t *tally) publish(sent, deliveries int) {
	if t.tenant == nil {
		return
	}
	if t.onKeys {
		t.tenant.WarmUp.Answered(t.task.Loop().Now())
	}
	if t.queued > 0 && !t.tenant.HasFaults() {
		t.task.Waited(t.queuedFor, t.queued)
	}
	t.onKeys, t.queued, t.queuedFor = false, 0, 0
	m := t.tenant.Metrics
	t.endRun()
	t.publishHolds()
	t.publishCommands()
	if t.hits+t.misses > 0 {
		m.Hits.Add(t.hits)
		m.Misses.Add(t.misses)
	}
	if deliveries > 0 {
		m.Operations.Add(int64(deliveries))
	}
	if deliveries > 0 || sent > 0 {
		m.SentBytes.Add(int64(sent))
		free := min(t.free, sent)
		t.free -= free
		t.tenant.Shares.Charge(quota.Cost{Ops: deliveries, Bytes: sent - free})
	}
	t.hits, t.misses = 0, 0
}

// Flushed is told by the loop of what was written to the client.
func (s *Session) Flushed(bytes, deliveries int) { s.tally.publish(bytes, deliveries) }

// PublishCounts adds all that the client's earlier commands have done to the tenant's figures, once they are answered.
func (s *Session) PublishCounts() {
	s.Drain()
	s.Task.On(func() { s.tally.publish(0, 0) })
}

// Refuse notes why the present command fails, and returns the reply that says so.
func (s *Session) Refuse(refused *refusal.Error) []byte {
	s.Request.Trouble.Note(refused)
	return refused.Reply()
}

// commandCounts are of commands that were read, and the operations that they paid for.
type commandCounts struct{ commands, bytes, operations int }

// Paid counts operations that were taken from the quota.
func (s *Session) Paid(operations int) { s.unpublished.operations += operations }

// publishCounts adds the commands so far to the tenant's metrics, and brings Info up to date.
func (s *Session) publishCounts() {
	t := s.Tenant
	if t == nil { // A sign-in that is under way counts once it has succeeded.
		return
	}
	if counts := s.unpublished; counts != (commandCounts{}) {
		t.Metrics.Commands.Add(int64(counts.commands))
		t.Metrics.ReceivedBytes.Add(int64(counts.bytes))
		t.Metrics.Operations.Add(int64(counts.operations))
		s.unpublished = commandCounts{}
	}
	s.UpdateInfo(false)
}
