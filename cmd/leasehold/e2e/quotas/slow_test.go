package quotas

import (
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestAWriteThatRunsOutOfTimeForCreditNamesTheCause(t *testing.T) {
	t.Parallel()
	const (
		quota     = 2 * mib
		unmetered = "-UNAVAILABLE the tenant's memory could not be checked in time..."
		noRoom    = "-OOM no room was made..."
		set       = "return redis.call('set', KEYS[1], ARGV[1])"
	)
	stack := platform(t, 1)
	// It is more than a gateway may hold as credit, or admit on debt.
	large := filler(quota / 4)

	// run gives test a key whose node is up, while the ledger's is silent.
	run := func(name string, used, timeoutMS int64, test func(t *testing.T, c *wire.Conn, key string)) {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{})
			ledger, tags := n.ledgerNode(t)
			c := n.signIn(t, 0)
			n.flood(t, values(4*kib, used, tags...), 0)
			n.change(t, api.TenantPatch{Policy: api.PolicyPatch{TimeoutMS: new(timeoutMS)}})

			devtest.Check(t, ledger.Pause())
			defer func() { devtest.Check(t, ledger.Resume()) }()
			test(t, c, tags[0]+"key")
		})
	}
	// Half of this is over before a reading gives up on the silent node.
	const short = 800

	run("an empty tenant", 0, short, func(t *testing.T, c *wire.Conn, key string) {
		c.Want(unmetered, "SET", key, large)
		eventually(t, c, ":0", "EXISTS", key)
	})
	run("a tenant with room", quota/4, short, func(_ *testing.T, c *wire.Conn, key string) {
		c.Want(unmetered, "SET", key, large)
	})
	run("a script", 0, short, func(_ *testing.T, c *wire.Conn, key string) {
		c.Want(unmetered, "EVAL", set, "1", key, large)
	})
	run("a script in a transaction", 0, short, func(t *testing.T, c *wire.Conn, key string) {
		mustRun(t, c, [][]string{{"MULTI"}, {"EVAL", set, "1", key, large}})
		c.Want(unmetered, "EXEC")
	})
	run("a tenant at its quota", 2*quota, short, func(_ *testing.T, c *wire.Conn, key string) {
		c.Want(noRoom, "SET", key, large)
	})
	run("a longer deadline outlasts the wait", 0, 4*short, func(_ *testing.T, c *wire.Conn, key string) {
		for i := range 50 {
			c.Want("+OK", "SET", key+strconv.Itoa(i), filler(16*kib))
		}
	})
}
