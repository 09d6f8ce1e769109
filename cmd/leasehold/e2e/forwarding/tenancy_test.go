package forwarding

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestTenantsWithTheSameKeyNamesNeverSeeEachOther(t *testing.T) {
	stack := devtest.SharedStack(t)
	for _, cluster := range []string{"alpha", "solo-1"} {
		one := signIn(t, stack, devtest.Tenant(t, stack, roomy(cluster)))
		two := signIn(t, stack, devtest.Tenant(t, stack, roomy(cluster)))
		for i := range 100 {
			key := fmt.Sprint("key", i)
			one.Want("+OK", "SET", key, "one")
			two.Want("nil", "GET", key)
			two.Want("+OK", "SET", key, "two")
			one.Want(`"one"`, "GET", key)
			two.Want(":1", "DEL", key)
		}
		one.Want(":100", "DBSIZE")
		two.Want(":0", "DBSIZE")
	}
}

func TestBackendUserCannotReachAnotherDatabase(t *testing.T) {
	stack := devtest.SharedStack(t)
	for _, cluster := range []string{"alpha", "solo-1"} {
		ours := probe.Locate(t, stack, devtest.Tenant(t, stack, roomy(cluster)).Name)
		neighbour := devtest.Tenant(t, stack, roomy(cluster))
		theirs := signIn(t, stack, neighbour)
		theirs.Want("+OK", "SET", "k", "theirs")
		holder := probe.Locate(t, stack, neighbour.Name).Holder(t, "k")
		own, other := strconv.Itoa(ours.Placement.Databases[0].Number), strconv.Itoa(holder.Number)

		user := ours.Placement.Databases[0].ReadWrite
		node := wire.Dial(t, holder.Node.Addr)
		node.Want("+OK", "AUTH", user.Name, user.Password)
		node.Want("-NOPERM...", "GET", "k") // still in database 0
		node.Want("+OK", "SELECT", own)
		node.Want("+OK", "SET", "k", "ours")
		for _, attempt := range [][]string{
			{"SELECT", other}, {"SELECT", "0"}, {"MOVE", "k", other}, {"SWAPDB", own, other},
			{"COPY", "k", "k", "REPLACE", "DB", other}, {"FLUSHALL"}, {"INFO", "keyspace"}, {"CLUSTER", "FLUSHSLOT", "7629"},
		} {
			node.Want("-NOPERM...", attempt...)
		}
		node.Want("-ERR ACL failure...", "EVAL", "redis.call('select', ARGV[1]) return redis.call('get', KEYS[1])", "1", "k", other)
		node.Want(`"ours"`, "GET", "k")
		theirs.Want(`"theirs"`, "GET", "k")
	}
}

func TestKeysSpreadEvenlyOverAFederation(t *testing.T) {
	const keys, batch = 100_000, 1000
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha", "beta"))
	client := signIn(t, stack, tenant)
	for from := 0; from < keys; from += batch {
		var pipeline strings.Builder
		for i := from; i < from+batch; i++ {
			pipeline.WriteString(wire.Encode("SET", fmt.Sprint("user:", i), "v"))
		}
		client.SendRaw(pipeline.String())
		for range batch {
			client.Want("+OK")
		}
	}
	databases := probe.Locate(t, stack, tenant.Name).Databases()
	if len(databases) != 6 {
		t.Fatalf("the tenant is on %d primaries, want 6", len(databases))
	}
	for _, db := range databases {
		share := float64(db.Keys(t)) / (keys / 6.0)
		t.Logf("%s holds %.3f of an even share", db.Node.Name(), share)
		if share < 0.9 || share > 1.1 {
			t.Errorf("%s is more than 10%% from even", db.Node.Name())
		}
	}
}

func TestDeletedTenantIsDisconnectedAndWiped(t *testing.T) {
	inBothModes(t, func(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant) {
		client := signIn(t, stack, tenant)
		client.Want("+OK", "MSET", "a", "1", "b", "2", "c", "3")
		databases := probe.Locate(t, stack, tenant.Name).Databases()
		_, err := stack.API.DeleteTenant(t.Context(), tenant.Name)
		devtest.Check(t, err)
		client.WantClosed()
		for _, db := range databases {
			if n := db.Keys(t); n != 0 {
				t.Errorf("%s still holds %d keys", db.Node.Name(), n)
			}
		}
		wire.Dial(t, stack.Gateways[0].Addr).Want("-WRONGPASS...", "AUTH", tenant.Credential.Secret)
	})
}
