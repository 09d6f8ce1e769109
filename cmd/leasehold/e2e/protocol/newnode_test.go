package protocol

import (
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// addPrimary joins a node to a site's cluster, and waits until it has the users.
func (a *app) addPrimary(s site) *devstack.Node {
	a.Helper()
	added, err := s.cluster.AddPrimary(a.Context())
	a.check(err)
	users := func(node *devstack.Node) []string {
		names, err := node.Do(a.Context(), "ACL", "USERS").AsStrSlice()
		a.check(err)
		// Each node has its own worker, and its own record of its start.
		return slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "-worker-") || strings.Contains(name, "-run-") })
	}
	a.awaitCount("users that tenantd has yet to add", 0, func() int {
		present := users(added)
		return len(slices.DeleteFunc(users(s.node), func(name string) bool { return slices.Contains(present, name) }))
	})
	return added
}

// The stack is the test's own, since the others expect every primary to have keys.
func TestNodeAddedLater(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{{Name: "alpha", Primaries: 2}}})
	tenant := api.NewTenant{Mode: sharded, Clusters: []string{"alpha"}}
	a, scripted := appOn(t, stack, tenant, 2), appOn(t, stack, tenant, 3)
	c, theirs := a.connect(0), scripted.connect(0)
	theirs.Want(":1", "EVALSHA", load(theirs, counting), "1", "k")
	keys := slices.Concat(fill(c, "{k}", 20), fill(c, "other", 20))

	where := a.locate("k")
	m, err := where.cluster.BeginMove(t.Context(), where.slot, where.node, a.addPrimary(where))
	a.check(err)
	a.check(m.MoveKeys(t.Context(), where.database, keys[:20]...))

	t.Run("SCAN, KEYS and FLUSHDB reach it before it owns a slot", func(t *testing.T) {
		a := a.in(t)
		c := a.connect(1)
		a.wantSet(distinct(a.scan(nil)), keys)
		a.wantSet(c.Do("KEYS", "*").Texts(), keys)
		c.Want("+OK", "FLUSHDB")
		c.Want("nil", "GET", keys[0])
	})

	t.Run("EVALSHA works on it", func(t *testing.T) {
		a := scripted.in(t)
		a.check(m.Finish(t.Context()))
		a.connect(0).Want(":2", "EVALSHA", sha(counting), "1", "k")
		a.connect(1).Want(":3", "EVALSHA", sha(counting), "1", "k")
	})
}
