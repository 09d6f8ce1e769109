package gateways

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
)

// maxNumber is the largest number that a report may hold. It is above any real count, and far too small to overflow a sum.
const maxNumber = 1 << 50

// RecordReport stores a gateway's usage report. A report that is sent twice counts once.
func (s *Service) RecordReport(ctx context.Context, report usage.Report) error {
	if err := checkReport(report); err != nil || len(report.Tenants) == 0 {
		return err
	}
	runaways, err := s.Store.RecordReport(ctx, report)
	for _, r := range runaways {
		if r.Outcome != api.RunawayPending {
			s.Provisioner.LogRunaway(r)
		}
	}
	return err
}

// checkReport validates a report. It names only the first error, since a report can have thousands.
func checkReport(report usage.Report) error {
	switch {
	case !check.ValidGatewayID(report.Gateway):
		return refusal.Invalid.Errorf("gateway must be 1 to 300 printable ASCII characters")
	case report.Serial < 0:
		return refusal.Invalid.Errorf("serial must not be negative")
	case len(report.Tenants) > usage.MaxTenants:
		return refusal.Invalid.Errorf("tenants must have at most %d entries", usage.MaxTenants)
	}
	seen := make(map[snapshot.TenantID]bool, len(report.Tenants))
	for i, t := range report.Tenants {
		var c check.Checker
		if seen[t.ID] {
			c.Fail("id", "is in the report twice")
		}
		seen[t.ID] = true
		checkTenant(&c, t)
		if len(c.Errors) > 0 {
			return refusal.Invalid.Errorf("tenants[%d].%s %s", i, c.Errors[0].Field, c.Errors[0].Message)
		}
	}
	return nil
}

func checkTenant(c *check.Checker, t usage.Tenant) {
	n := t.Counts
	checkNumbers(c, "counts", slices.Concat(
		[]int64{n.Operations, n.ReceivedBytes, n.SentBytes, n.Hits, n.Misses, n.Evictions, n.NodeMicros, n.Commands},
		n.Errors[:], n.Waits[:], n.WaitMicros[:], n.Latency[:], n.Client[:])...)
	checkNumbers(c, "mirror", t.Mirror.Reads, t.Mirror.Differing, t.Mirror.Failed)
	checkNumbers(c, "seconds", t.Seconds)
	c.Between("pause", int64(math.Ceil(t.Pause)), 0, int64(usage.MaxPause.Seconds()))
	checkNumbers(c, "connections", t.Connections)
	checkAtMost(c, "hot_keys", len(t.HotKeys), usage.MaxKeys)
	for _, key := range t.HotKeys {
		checkKey(c, "hot_keys", key.Key)
		checkNumbers(c, "hot_keys", key.OpsPerSecond, key.BytesPerSecond)
	}
	checkCommands(c, t)
	checkAtMost(c, "cross_tag", len(t.CrossTag), usage.MaxCrossTag)
	for _, operation := range t.CrossTag {
		c.Word("cross_tag.command", operation.Command)
		checkNumbers(c, "cross_tag", operation.Count)
	}
	for _, id := range t.Credentials {
		c.Name("credentials", id)
	}
	checkAtMost(c, "nodes", len(t.Nodes), usage.MaxNodes)
	for _, spent := range t.Nodes {
		c.Name("nodes.cluster", spent.Cluster)
		c.Word("nodes.node", spent.Node)
		checkNumbers(c, "nodes", spent.Micros)
	}
	for i, r := range t.Runaways {
		field := fmt.Sprintf("runaways[%d].", i)
		c.Word(field+"sha", r.SHA)
		c.Sentence(field+"command", r.Command)
		c.Name(field+"cluster", r.Cluster)
		c.Word(field+"node", r.Node)
		checkTime(c, field+"at", r.At)
	}
	if t.Curve != nil {
		checkCurve(c, *t.Curve)
	}
	if m := t.Memory; m != nil {
		checkNumbers(c, "memory", m.Bytes, m.Keys, m.BorrowedBytes, m.UnevictableBytes)
		checkTime(c, "memory.measured_at", m.MeasuredAt)
		checkAtMost(c, "memory.fullest", len(m.Fullest), snapshot.MaxClustersPerTenant)
		for _, use := range m.Fullest {
			c.Name("memory.fullest.cluster", use.Cluster)
			checkNumbers(c, "memory.fullest", use.Bytes)
		}
		checkAtMost(c, "memory.big_keys", len(m.BigKeys), usage.MaxKeys)
		for _, key := range m.BigKeys {
			checkKey(c, "memory.big_keys", key.Key)
			checkNumbers(c, "memory.big_keys", key.Bytes)
		}
	}
}

// checkCommands checks the lists of a report that name commands and their senders.
func checkCommands(c *check.Checker, t usage.Tenant) {
	checkAtMost(c, "by_command", len(t.ByCommand), usage.MaxCommands)
	for _, n := range t.ByCommand {
		c.Word("by_command.command", n.Command)
		checkNumbers(c, "by_command", n.Calls, n.Operations, n.Errors, n.Waits)
	}
	checkAtMost(c, "refused", len(t.Refused), usage.MaxRefused)
	for _, r := range t.Refused {
		checkNumbers(c, "refused", r.Count)
		for _, text := range []string{r.Command, r.Reason, r.Code, r.Message, r.Client} {
			c.Sentence("refused", text)
		}
		checkAtMost(c, "refused.senders", len(r.Senders), usage.MaxSenders)
		checkSenders(c, "refused.senders", r.Senders...)
	}
	checkAtMost(c, "slow", len(t.Slow), usage.MaxSlow)
	for _, slow := range t.Slow {
		checkTime(c, "slow.at", slow.At)
		c.Word("slow.command", slow.Command)
		checkKey(c, "slow", usage.Key{Name: slow.Key})
		checkNumbers(c, "slow", slow.Micros)
		checkSenders(c, "slow.sender", slow.Sender)
	}
	checkAtMost(c, "flushes", len(t.Flushes), usage.MaxFlushes)
	checkNumbers(c, "more_flushes", t.MoreFlushes)
	for _, flush := range t.Flushes {
		checkTime(c, "flushes.at", flush.At)
		check.OneOf(c, "flushes.command", flush.Command, "flushdb", "flushall")
		c.Between("flushes.database", int64(flush.Database), 0, snapshot.MaxDatabases)
		checkNumbers(c, "flushes", flush.Count)
		checkSenders(c, "flushes.sender", flush.Sender)
	}
}

func checkAtMost(c *check.Checker, field string, entries, most int) {
	if entries > most {
		c.Fail(field, "must have at most %d entries", most)
	}
}

func checkSenders(c *check.Checker, field string, senders ...usage.Sender) {
	for _, sender := range senders {
		for _, text := range []string{sender.Address, sender.Name, sender.Credential} {
			c.Sentence(field, text)
		}
	}
}

func checkKey(c *check.Checker, field string, key usage.Key) {
	if len(key.Name) > usage.MaxKeyBytes {
		c.Fail(field, "must have names of at most %d bytes", usage.MaxKeyBytes)
	}
}

func checkCurve(c *check.Checker, curve usage.Curve) {
	checkTime(c, "curve.measured_at", curve.MeasuredAt)
	checkNumbers(c, "curve.reads_per_second", curve.ReadsPerSecond)
	checkNumbers(c, "curve.other_uses_bytes", curve.OtherUsesBytes)
	if n := len(curve.Points); n != 0 && n != usage.CurvePoints {
		c.Fail("curve.points", "must have %d entries, or none", usage.CurvePoints)
	}
	var smaller int64
	for _, p := range curve.Points {
		if p.MemoryBytes <= smaller || p.MemoryBytes > 8*placement.MaxMemoryBytes || p.HitRate < 0 || p.HitRate > 1 {
			c.Fail("curve.points", "must have rising sizes of at most eight times the largest quota, and hit rates from 0 to 1")
			return
		}
		smaller = p.MemoryBytes
	}
}

func checkTime(c *check.Checker, field string, t time.Time) {
	if t.Unix() <= 0 {
		c.Fail(field, "must be a time after 1970")
	}
}

func checkNumbers[N int64 | float64](c *check.Checker, field string, values ...N) {
	if slices.ContainsFunc(values, func(n N) bool { return n < 0 || n > maxNumber }) {
		c.Fail(field, "must have only numbers from 0 to %d", int64(maxNumber))
	}
}
