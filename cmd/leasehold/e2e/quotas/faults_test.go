package quotas

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestQuotasHoldWithoutTheControlPlane(t *testing.T) {
	t.Parallel()
	const quota = 2 * mib
	stack := platform(t, 2)
	rated := newTenant(t, stack, "alpha", api.QuotaPatch{OpsPerSecond: new(int64(opsQuota))}, brisk)
	seated := newTenant(t, stack, "alpha", api.QuotaPatch{Connections: new(int64(seats))}, api.PolicyPatch{})
	evicting := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{})
	devtest.Check(t, stack.Tenantd.Stop())
	devtest.Check(t, stack.Postgres.Stop())

	t.Run("operations", func(t *testing.T) { wantOps(t, rated, "k", 5, 5) })
	t.Run("connections", func(t *testing.T) { wantSeats(t, seated, 0, 1) })
	t.Run("memory", func(t *testing.T) {
		defer watchUse(t, evicting.placed.Databases(), quota)()
		evicting.flood(t, values(4*kib, 3*quota, "key:"), 0, 1)
		wantSettled(t, evicting.placed.Databases(), quota)
	})
}

func TestQuotasHoldWithoutTheLedger(t *testing.T) {
	t.Parallel()
	const quota = 2 * mib
	stack := platform(t, 2)
	// Each case needs a tenant whose ledger is on the one node that stops.
	first := newTenant(t, stack, "alpha", api.QuotaPatch{OpsPerSecond: new(int64(opsQuota)), Connections: new(int64(seats))}, brisk)
	ledger, tags := first.ledgerNode(t)
	beside := func(quota api.QuotaPatch, policy api.PolicyPatch) *tenant {
		for {
			n := newTenant(t, stack, "alpha", quota, policy)
			if node, _ := n.ledgerNode(t); node == ledger {
				return n
			}
		}
	}
	evicting := beside(api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{})
	roomy := beside(api.QuotaPatch{}, api.PolicyPatch{TimeoutMS: new(int64(1600))})
	others := slices.DeleteFunc(evicting.placed.Databases(), func(db probe.Database) bool { return db.Node == ledger })

	// Both gateways learn that there are two, and what each needs.
	var ran atomic.Int64
	for gateway := range 2 {
		offer(t, first.signIn(t, gateway), 5*opsQuota, &ran, "GET", tags[0])
	}
	evicting.flood(t, values(4*kib, quota/2, tags...), 0, 1)
	devtest.Eventually(t, func() error {
		if ran.Load() < 4*opsQuota {
			return fmt.Errorf("only %d commands have run", ran.Load())
		}
		return nil
	})
	devtest.Check(t, ledger.Pause())
	defer func() { devtest.Check(t, ledger.Resume()) }()

	t.Run("operations", func(t *testing.T) { wantRate(t, &ran, opsQuota) })
	t.Run("connections", func(t *testing.T) {
		takeSeats(t, first, seats/2-1, 0)
		takeSeats(t, first, seats/2-1, 1)
	})
	t.Run("the log says so", func(t *testing.T) {
		log, err := os.ReadFile(stack.Gateways[0].LogPath())
		if devtest.Check(t, err); !strings.Contains(string(log), "the ledger is away") {
			t.Errorf("the log is:\n%s", log)
		}
	})
	t.Run("a tenant with room writes to the other nodes", func(t *testing.T) {
		c := roomy.signIn(t, 0)
		for i := range 200 {
			if reply := c.Do("SET", tags[i%2]+strconv.Itoa(i), filler(16*kib)); fails(reply, "OOM") || strings.Contains(reply.Text, "could not be checked in time") {
				t.Fatalf("write %d: %s", i, reply)
			}
		}
	})
	t.Run("memory", func(t *testing.T) {
		defer watchUse(t, others, quota)()
		evicting.flood(t, values(4*kib, 3*quota, tags...), 0, 1)
		wantSettled(t, others, quota)
	})
}

func TestANodeThatStallsDoesNotMakeAnEvictingTenantFull(t *testing.T) {
	t.Parallel()
	const quota = 2 * mib
	n := newTenant(t, platform(t, 1), "solo", api.QuotaPatch{MemoryBytes: new(int64(2 * quota))}, api.PolicyPatch{})
	c, node := n.signIn(t, 0), n.placed.Databases()[0].Node
	n.flood(t, values(4*kib, quota, "key:"), 0)
	wantUsage(t, n, func(u api.Usage) bool { return u.Keys == quota/(4*kib) })

	devtest.Check(t, node.Pause())
	n.change(t, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(quota))}})
	c.Send("SET", "new", "v")
	time.Sleep(2 * time.Second) // longer than a reading waits
	devtest.Check(t, node.Resume())
	c.Want("+OK")
	wantSettled(t, n.placed.Databases(), quota)
}

func TestAGatewayThatIsKilledLeavesItsSharesToOthers(t *testing.T) {
	t.Parallel()
	const quota = 2 * mib
	stack := platform(t, 2)
	seated := newTenant(t, stack, "alpha", api.QuotaPatch{Connections: new(int64(seats))}, api.PolicyPatch{})
	n := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{})
	takeSeats(t, seated, seats, 0, 1)
	defer watchUse(t, n.placed.Databases(), quota)()

	doomed, c := stack.Gateways[1], n.signIn(t, 1)
	stop := background(t, func(context.Context) error {
		if _, err := values(kib, 1000*quota, "doomed:").send(c); err == nil {
			return fmt.Errorf("the flood through %s ended before it was killed", doomed.Name())
		}
		return nil
	})
	ledger, _ := n.ledgerNode(t)
	// Pausing it holds the term still for long enough to look.
	devtest.Eventually(t, func() error {
		devtest.Check(t, doomed.Pause())
		meters, err := ledger.DoIn(t.Context(), snapshot.LedgerDatabase, "HEXISTS", n.placed.ID.LedgerPrefix()+"credit", "meter").AsBool()
		if devtest.Check(t, err); meters && n.use(t) > quota/2 {
			return doomed.Kill()
		}
		devtest.Check(t, doomed.Resume())
		return fmt.Errorf("%s is not the meter", doomed.Name())
	})
	stop()

	n.flood(t, values(4*kib, 3*quota, "key:"), 0)
	wantSettled(t, n.placed.Databases(), quota)
	takeSeats(t, seated, seats/2, 0)
}

func TestMemoryStaysNearTheQuotaWhileSlotsMove(t *testing.T) {
	t.Parallel()
	const quota = 2 * mib
	stack := platform(t, 2)
	n, alpha := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{}), stack.Cluster("alpha")
	_, tags := n.ledgerNode(t)
	slot := keyhash.Slot(keyhash.Tag([]byte(tags[0])))
	from, to := n.placed.Holder(t, tags[0]).Node, n.placed.Holder(t, tags[1]).Node
	flood := func(round string) {
		defer watchUse(t, n.placed.Databases(), quota)()
		n.flood(t, values(4*kib, 2*quota, tags[0]+round, tags[1]+round), 0, 1)
		wantSettled(t, n.placed.Databases(), quota)
	}
	flood("before")

	move, err := alpha.BeginMove(t.Context(), slot, from, to)
	devtest.Check(t, err)
	flood("begun")
	devtest.Check(t, move.MoveAllKeys(t.Context()))
	flood("moved")
	devtest.Check(t, move.Finish(t.Context()))
	flood("finished")

	devtest.Check(t, alpha.MigrateSlots(t.Context(), engine.SlotRange{First: slot, Last: slot}, to, from))
	wantSettled(t, n.placed.Databases(), quota)
	flood("back")
}
