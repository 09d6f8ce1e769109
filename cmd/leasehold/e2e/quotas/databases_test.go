package quotas

import (
	"fmt"
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestAllOfATenantsDatabasesAreMeteredEvictedAndWipedTogether(t *testing.T) {
	t.Parallel()
	const quota, databases = 4 * mib, 4
	stack := platform(t, 2)
	for _, cluster := range []string{"solo", "alpha"} {
		t.Run(cluster, func(t *testing.T) {
			n := newTenant(t, stack, cluster, api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{Eviction: new(snapshot.EvictLRU)})
			c := n.signIn(t, 0)
			for database := range databases {
				c.Want("+OK", "SELECT", strconv.Itoa(database))
			}
			n.placed = probe.Locate(t, stack, n.Name)
			check := watchUse(t, n.placed.Databases(), quota)
			for database := range databases {
				writer := n.signIn(t, database%2)
				writer.Want("+OK", "SELECT", strconv.Itoa(database))
				mustRun(t, writer, series(quota/(4*kib), func(i int) []string { return []string{"SET", strconv.Itoa(i), filler(4 * kib)} }))
			}
			check()
			if n.use(t) < quota*7/10 {
				t.Errorf("only %d bytes are left", n.use(t))
			}

			// A large key counts wherever it is moved or copied to.
			n.change(t, api.TenantPatch{Policy: api.PolicyPatch{Eviction: new(snapshot.EvictNone)}})
			c.Want("+OK", "FLUSHALL")
			mustRun(t, c, series(3000, func(i int) []string { return []string{"SET", strconv.Itoa(i), "v"} }))
			c.Want("+OK", "SET", "big", filler(quota*4/10))
			c.Want(":1", "MOVE", "big", "1")
			c.Want("+OK", "SELECT", "1")
			c.Want(":1", "COPY", "big", "big", "DB", "3")
			c.Want("-OOM ...", "COPY", "big", "big", "DB", "2")
			devtest.Eventually(t, func() error {
				keys, err := stack.API.ListBigKeys(t.Context(), n.Name)
				if err == nil && (len(keys.Items) != 2 || keys.Items[0].Database+keys.Items[1].Database != 1+3) {
					err = fmt.Errorf("the big keys are %+v", keys)
				}
				return err
			})

			_, err := stack.API.DeleteTenant(t.Context(), n.Name)
			devtest.Check(t, err)
			if left := n.use(t); left > 0 {
				t.Errorf("%d bytes are left after the wipe", left)
			}
		})
	}
}
