package service

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// maxFigure is beyond any true figure in a report, and far from overflowing a sum.
const maxFigure = 1 << 50

// ValidGatewayID reports whether a gateway may call itself id.
var ValidGatewayID = regexp.MustCompile(`^[[:print:]]{1,300}$`).MatchString

// RecordReport counts a gateway's report, once however often it is sent.
func (s *Service) RecordReport(ctx context.Context, report usage.Report) error {
	if err := checkReport(report); err != nil || len(report.Tenants) == 0 {
		return err
	}
	runaways, err := s.Store.RecordReport(ctx, report)
	for _, r := range runaways {
		if r.Outcome != store.Pending {
			s.Provisioner.NoteRunaway(r)
		}
	}
	return err
}

// checkReport names only the first fault, since a report can have thousands.
func checkReport(report usage.Report) error {
	switch {
	case !ValidGatewayID(report.Gateway):
		return refuse(Invalid, "gateway must be 1 to 300 printable ASCII characters")
	case report.Serial < 0:
		return refuse(Invalid, "serial must not be negative")
	case len(report.Tenants) > usage.MaxTenants:
		return refuse(Invalid, "tenants must have at most %d entries", usage.MaxTenants)
	}
	seen := make(map[snapshot.TenantID]bool, len(report.Tenants))
	for i, t := range report.Tenants {
		var c checker
		if seen[t.ID] {
			c.fail("id", "is in the report twice")
		}
		seen[t.ID] = true
		if c.reported(t); len(c.fields) > 0 {
			return refuse(Invalid, "tenants[%d].%s %s", i, c.fields[0].Field, c.fields[0].Message)
		}
	}
	return nil
}

func (c *checker) reported(t usage.Tenant) {
	n := t.Counts
	figures(c, "counts", slices.Concat(
		[]int64{n.Operations, n.ReceivedBytes, n.SentBytes, n.Hits, n.Misses, n.Evictions, n.NodeMicros, n.Commands},
		n.Errors[:], n.Waits[:], n.WaitMicros[:], n.Latency[:], n.Client[:])...)
	figures(c, "mirror", t.Mirror.Reads, t.Mirror.Differing, t.Mirror.Failed)
	figures(c, "seconds", t.Seconds)
	c.between("pause", int64(math.Ceil(t.Pause)), 0, int64(usage.MaxPause.Seconds()))
	figures(c, "connections", t.Connections)
	c.atMost("hot_keys", len(t.HotKeys), usage.MaxKeys)
	for _, key := range t.HotKeys {
		c.reportedKey("hot_keys", key.Key)
		figures(c, "hot_keys", key.OpsPerSecond, key.BytesPerSecond)
	}
	c.reportedCommands(t)
	c.atMost("cross_tag", len(t.CrossTag), usage.MaxCrossTag)
	for _, operation := range t.CrossTag {
		c.word("cross_tag.command", operation.Command)
		figures(c, "cross_tag", operation.Count)
	}
	for _, id := range t.Credentials {
		c.name("credentials", id)
	}
	c.atMost("nodes", len(t.Nodes), usage.MaxNodes)
	for _, spent := range t.Nodes {
		c.name("nodes.cluster", spent.Cluster)
		c.word("nodes.node", spent.Node)
		figures(c, "nodes", spent.Micros)
	}
	for i, r := range t.Runaways {
		field := fmt.Sprintf("runaways[%d].", i)
		c.word(field+"sha", r.SHA)
		c.sentence(field+"command", r.Command)
		c.name(field+"cluster", r.Cluster)
		c.word(field+"node", r.Node)
		c.moment(field+"at", r.At)
	}
	if t.Curve != nil {
		c.reportedCurve(*t.Curve)
	}
	if m := t.Memory; m != nil {
		figures(c, "memory", m.Bytes, m.Keys, m.BorrowedBytes, m.UnevictableBytes)
		c.moment("memory.measured_at", m.MeasuredAt)
		c.atMost("memory.fullest", len(m.Fullest), snapshot.MaxClustersPerTenant)
		for _, use := range m.Fullest {
			c.name("memory.fullest.cluster", use.Cluster)
			figures(c, "memory.fullest", use.Bytes)
		}
		c.atMost("memory.big_keys", len(m.BigKeys), usage.MaxKeys)
		for _, key := range m.BigKeys {
			c.reportedKey("memory.big_keys", key.Key)
			figures(c, "memory.big_keys", key.Bytes)
		}
	}
}

func (c *checker) reportedCurve(curve usage.Curve) {
	c.moment("curve.measured_at", curve.MeasuredAt)
	figures(c, "curve.reads_per_second", curve.ReadsPerSecond)
	figures(c, "curve.other_uses_bytes", curve.OtherUsesBytes)
	if n := len(curve.Points); n != 0 && n != usage.CurvePoints {
		c.fail("curve.points", "must have %d entries, or none", usage.CurvePoints)
	}
	var smaller int64
	for _, p := range curve.Points {
		if p.MemoryBytes <= smaller || p.MemoryBytes > 8*placement.MaxMemoryBytes || p.HitRate < 0 || p.HitRate > 1 {
			c.fail("curve.points", "must have rising sizes of at most eight times the largest quota, and hit rates from 0 to 1")
			return
		}
		smaller = p.MemoryBytes
	}
}

func figures[N int64 | float64](c *checker, field string, values ...N) {
	if slices.ContainsFunc(values, func(n N) bool { return n < 0 || n > maxFigure }) {
		c.fail(field, "must have only numbers from 0 to %d", int64(maxFigure))
	}
}

func (c *checker) atMost(field string, entries, most int) {
	if entries > most {
		c.fail(field, "must have at most %d entries", most)
	}
}

func (c *checker) reportedKey(field string, key usage.Key) {
	if len(key.Name) > usage.MaxKeyBytes {
		c.fail(field, "must have names of at most %d bytes", usage.MaxKeyBytes)
	}
}

func (c *checker) moment(field string, t time.Time) {
	if t.Unix() <= 0 {
		c.fail(field, "must be a time after 1970")
	}
}
