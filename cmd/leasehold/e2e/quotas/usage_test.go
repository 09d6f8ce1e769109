package quotas

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func near(got, want int64) bool { return got >= want-want/10 && got <= want+want/10 }

// wantUsage waits until the API's figures are as they should be.
func wantUsage(t *testing.T, n *tenant, holds func(u api.Usage) bool) {
	t.Helper()
	devtest.Eventually(t, func() error {
		u, err := n.stack.API.GetUsage(t.Context(), n.Name)
		if err == nil && !holds(u) {
			err = fmt.Errorf("the usage is %+v", u)
		}
		return err
	})
}

// usedMemory returns what INFO says. Asking brings a reading about, unless the last is fresh.
func usedMemory(t *testing.T, c *wire.Conn) int64 {
	t.Helper()
	return probe.InfoNumber(t, c.Do("INFO", "memory").Text, "used_memory")
}

func TestABigKeyAmongManyIsCounted(t *testing.T) {
	t.Parallel()
	stack := platform(t, 2)
	counted := func(u api.Usage) bool { return u.MemoryBytes > 2*mib }

	t.Run("it is written and renamed while readings go on", func(t *testing.T) {
		n := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(64 * mib))}, api.PolicyPatch{})
		_, tags := n.ledgerNode(t)
		c, node := n.signIn(t, 0), n.placed.Holder(t, tags[0]).Node
		// They are too many for a sample or the slow scan to come upon one more.
		c.Want("nil", "EVAL", "for i = 1, 15000 do redis.call('set', KEYS[1] .. i, '') end", "1", tags[0])
		wantUsage(t, n, func(u api.Usage) bool { return u.Keys == 15000 && !counted(u) })

		readAfter := func(d time.Duration, holds func(api.Usage) bool) {
			then, asker := time.Now().Add(d), n.signIn(t, 0)
			wantUsage(t, n, func(u api.Usage) bool {
				usedMemory(t, asker)
				return u.MeasuredAt != nil && u.MeasuredAt.After(then) && holds(u)
			})
		}
		for _, words := range [][]string{{"SET", tags[0] + "big", filler(2 * mib)}, {"RENAME", tags[0] + "big", tags[0] + "new"}} {
			devtest.Check(t, node.Do(t.Context(), "CLIENT", "PAUSE", "15000", "WRITE").Error())
			c.Send(words...)
			readAfter(time.Second, func(api.Usage) bool { return true })
			devtest.Check(t, node.Do(t.Context(), "CLIENT", "UNPAUSE").Error())
			c.Want("+OK")
			readAfter(0, counted)
		}
	})

	t.Run("it comes after more keys than a gateway can name", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(64 * mib))}, api.PolicyPatch{})
		c := n.signIn(t, 0)
		c.Want("nil", "EVAL", "for i = 1, 15000 do redis.call('set', i, '') end", "0")
		pairs := slices.Concat(series(1100, func(i int) []string { return []string{strconv.Itoa(i), ""} })...)
		after := func(write func(i int) []string, last ...string) [][]string {
			return slices.Concat([][]string{{"MULTI"}}, series(1100, write), [][]string{last, {"EXEC"}})
		}
		set := func(i int) []string { return []string{"SET", strconv.Itoa(i), ""} }
		for _, way := range []struct {
			key      string
			commands [][]string
		}{
			{"a", after(func(int) []string { return []string{"INCR", "count"} }, "SET", "a", filler(mib))},
			{"b", after(set, "SET", "b", filler(mib))},
			{"c", after(set, "RENAME", "b", "c")},
			{"d", [][]string{slices.Concat([]string{"MSET"}, pairs, []string{"d", filler(mib)})}},
			{"e", [][]string{slices.Concat([]string{"MSETEX", "1101"}, pairs, []string{"e", filler(mib), "EX", "600"})}},
		} {
			mustRun(t, c, way.commands)
			devtest.Eventually(t, func() error {
				big, err := stack.API.ListBigKeys(t.Context(), n.Name)
				if err == nil && !slices.ContainsFunc(big.Items, func(key api.BigKey) bool { return key.Text == way.key }) {
					err = fmt.Errorf("%s is not among the big keys %+v", way.key, big)
				}
				return err
			})
		}
	})

	t.Run("it is written while the ledger is away", func(t *testing.T) {
		n := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(64 * mib))}, api.PolicyPatch{})
		ledger, tags := n.ledgerNode(t)
		c, other := n.signIn(t, 0), n.signIn(t, 1)
		other.Want("nil", "EVAL", "for i = 1, 15000 do redis.call('set', KEYS[1] .. i, '') end", "1", tags[0])
		wantUsage(t, n, func(u api.Usage) bool { return u.Keys == 15000 && !counted(u) })

		// A key of the wrong type fails every request for credit.
		holders := n.placed.ID.LedgerPrefix() + "holders"
		devtest.Check(t, ledger.DoIn(t.Context(), snapshot.LedgerDatabase, "SET", holders, "").Error())
		c.Want("+OK", "SET", tags[0]+"big", filler(2*mib))
		wantUsage(t, n, counted)
		devtest.Check(t, ledger.DoIn(t.Context(), snapshot.LedgerDatabase, "DEL", holders).Error())
		c.Want("+OK", "SET", tags[0]+"small", "")
		// Asking a gateway would bring on readings, until the slow scan had found the key.
		devtest.Eventually(t, func() error {
			var shared memory.Measurement
			err := ledger.DoIn(t.Context(), snapshot.LedgerDatabase, "HGET", n.placed.ID.LedgerPrefix()+"credit", "reading").DecodeJSON(&shared)
			if err == nil && shared.Bytes < 2*mib {
				err = fmt.Errorf("the ledger has %+v", shared)
			}
			return err
		})
	})

	t.Run("no gateway saw it written", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{}, api.PolicyPatch{})
		c, db := n.signIn(t, 0), n.placed.Holder(t, "big")
		// They are more than a sample, and fewer than a page of the scan.
		devtest.Check(t, db.Node.DoIn(t.Context(), db.Number, "EVAL", "for i = 1, 120 do redis.call('set', i, '') end return 1", "0").Error())
		read := func(keys int64) (used int64) {
			wantUsage(t, n, func(u api.Usage) bool { usedMemory(t, c); used = u.MemoryBytes; return u.Keys == keys })
			return used
		}
		read(120)
		devtest.Check(t, db.Node.DoIn(t.Context(), db.Number, "SET", "big", filler(2*mib)).Error())
		if used, use := read(121), n.use(t); !near(used, use) {
			t.Fatalf("with %d bytes in use, the reading that found the key says %d", use, used)
		}
	})
}

func TestUsageIsReportedFromAllGateways(t *testing.T) {
	t.Parallel()
	stack := platform(t, 2)
	all := newCases(t)
	defer all.wait()

	all.run("an idle tenant's use falls when its keys expire", func(t *testing.T) {
		n := newTenant(t, stack, "alpha", api.QuotaPatch{}, api.PolicyPatch{})
		c := n.signIn(t, 0)
		mustRun(t, c, [][]string{{"SET", "stays", filler(10 * kib)}, {"SET", "goes", filler(mib)}})
		wantUsage(t, n, func(u api.Usage) bool { return u.MemoryBytes > mib })
		c.Want("+OK", "SET", "goes", filler(mib), "EX", "8")
		wantUsage(t, n, func(u api.Usage) bool { return u.MemoryBytes > 0 && u.MemoryBytes < 30*kib })
	})

	all.run("use is read again after a long flush", func(t *testing.T) {
		n := newTenant(t, stack, "alpha", api.QuotaPatch{}, api.PolicyPatch{})
		c := n.signIn(t, 0)
		c.Want("nil", "EVAL", "for i = 1, 5000 do redis.call('set', '{k}' .. i, '') end", "1", "{k}")
		_, err := stack.API.CreateFault(t.Context(), api.NewFault{Kind: snapshot.FaultLatency, LatencyMS: 300, FaultScope: api.FaultScope{Tenant: n.Name}, DurationSeconds: 60})
		devtest.Check(t, err)
		wantUsage(t, n, func(u api.Usage) bool { return u.Keys == 5000 })
		c.Want("+OK", "FLUSHDB")
		wantUsage(t, n, func(u api.Usage) bool { return u.Keys == 0 })
	})

	all.run("traffic and memory", func(t *testing.T) {
		const keys = 300
		n := newTenant(t, stack, "alpha", api.QuotaPatch{}, api.PolicyPatch{})
		writer, reader := n.signIn(t, 0), n.signIn(t, 1)
		mustRun(t, writer, series(keys, func(i int) []string { return []string{"SET", strconv.Itoa(i), filler(kib)} }))
		writer.Want("+OK", "SET", "big", filler(mib))
		mustRun(t, reader, series(keys+100, func(i int) []string { return []string{"GET", strconv.Itoa(i)} }))
		mustRun(t, writer, [][]string{{"MGET", "0", "1", "absent"}})

		use := n.use(t)
		wantUsage(t, n, func(u api.Usage) bool {
			sum := u.Totals
			return near(u.MemoryBytes, use) && u.Keys == keys+1 && u.Connections == 2 &&
				sum.Operations == 2*keys+104 && sum.Hits == keys+2 && sum.Misses == 101 && sum.Evictions == 0 &&
				near(sum.ReceivedBytes, keys*kib+mib) && near(sum.SentBytes, keys*kib)
		})
		wantUsage(t, n, func(u api.Usage) bool {
			mustRun(t, reader, [][]string{{"GET", "0"}, {"GET", "absent"}})
			return u.OpsPerSecond > 0 && u.ReceivedBytesPerSecond > 0 && u.SentBytesPerSecond > 0 &&
				u.HitRate != nil && *u.HitRate > 0 && *u.HitRate < 1 && u.LatencyP50MS > 0 && u.LatencyP99MS >= u.LatencyP50MS
		})
		devtest.Eventually(t, func() error {
			big, err := stack.API.ListBigKeys(t.Context(), n.Name)
			if err == nil && (len(big.Items) != 1 || big.Items[0].Text != "big" || big.Items[0].Bytes < mib) {
				err = fmt.Errorf("the big keys are %+v", big)
			}
			return err
		})
		devtest.Eventually(t, func() error {
			if used := usedMemory(t, reader); !near(used, use) {
				return fmt.Errorf("with %d bytes in use, INFO says %d", use, used)
			}
			return nil
		})

		writer.Want("+OK", "FLUSHDB")
		devtest.Check(t, writer.Close())
		wantUsage(t, n, func(u api.Usage) bool { return u.MemoryBytes == 0 && u.Keys == 0 && u.Connections == 1 })
	})

	all.run("evictions", func(t *testing.T) {
		n := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(mib))}, api.PolicyPatch{})
		l, c := values(4*kib, 4*mib, "key:"), n.signIn(t, 0)
		n.flood(t, l, 0, 1)
		wantUsage(t, n, func(u api.Usage) bool {
			return u.Totals.Evictions > 0 && c.Do("DBSIZE").Text == strconv.FormatInt(int64(l.steps)-u.Totals.Evictions, 10)
		})
	})

	for reason, quota := range map[string]api.QuotaPatch{
		"ops_quota": {OpsPerSecond: new(int64(10))}, "bytes_quota": {BytesPerSecond: new(int64(4 * kib))}, "memory_quota": {MemoryBytes: new(int64(mib))},
	} {
		all.run(reason, func(t *testing.T) {
			n := newTenant(t, stack, "solo", quota, brisk)
			words := []string{"ECHO", filler(200)}
			if reason == "memory_quota" {
				words = []string{"SETRANGE", "k", strconv.Itoa(2 * mib), "x"}
			}
			var refused int64
			for gateway := range 2 {
				replies, err := pipeline(n.signIn(t, gateway), series(50, func(int) []string { return words }))
				devtest.Check(t, err)
				for _, reply := range replies {
					if fails(reply, "THROTTLED") || fails(reply, "OOM") {
						refused++
					}
				}
			}
			wantUsage(t, n, func(u api.Usage) bool { return refused > 0 && u.Totals.Refusals[reason] == refused })
		})
	}

	all.run("connection_quota", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{}, api.PolicyPatch{})
		n.signIn(t, 0)
		n.signIn(t, 1)
		n.change(t, api.TenantPatch{Quota: api.QuotaPatch{Connections: new(int64(1))}})
		devtest.Eventually(t, func() error {
			c := wire.Dial(t, stack.Gateways[0].Addr)
			defer func() { _ = c.Close() }()
			if reply := c.Do("AUTH", n.Credential.Username, n.Credential.Secret); reply.Kind != '-' {
				return fmt.Errorf("a third sign-in gave %s", reply)
			}
			return nil
		})
		wantUsage(t, n, func(u api.Usage) bool { return u.Connections == 2 && u.Totals.Refusals["connection_quota"] == 1 })
	})
}
