package migration

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestBusyClientsNoticeNothing(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta", "solo-1", "solo-2")
	for _, c := range []struct {
		name     string
		from, to []string
		mode     snapshot.Mode
	}{
		{"a move", words("alpha"), words("beta"), snapshot.ModeSharded},
		{"growing", words("alpha"), words("alpha beta"), snapshot.ModeSharded},
		{"shrinking", words("alpha beta"), words("beta"), snapshot.ModeSharded},
		{"single to single", words("solo-1"), words("solo-2"), snapshot.ModeSingle},
		{"single to sharded", words("solo-1"), words("alpha beta"), snapshot.ModeSharded},
		{"sharded to single", words("alpha"), words("solo-2"), snapshot.ModeSingle},
	} {
		t.Run(c.name, func(t *testing.T) {
			const idle = 2000
			n := newTenant(t, stack, c.from...)
			n.fill(idle)
			h := n.startClients(3)
			h.goOn()
			before := n.placed()
			n.move(c.to...)
			for _, step := range words("switch rollback switch decommission") {
				h.goOn()
				m := n.step(step)
				if m.Progress.Parity.Repaired > 0 {
					t.Errorf("after %s, parity has had to repair %+v", step, m.Progress.Parity.Keys)
				}
			}
			h.goOn()
			h.check(n.signIn(0))
			n.wantFilled(idle)
			n.wantOn(c.mode, c.to...)

			// Nothing is left where it does not belong.
			stored := 0
			for _, db := range slices.Compact(slices.SortedFunc(slices.Values(append(before.Databases(), n.placed().Databases()...)), byNode)) {
				stored += db.Keys(t)
			}
			lists := run(t, n.signIn(0), 3, func(i int) []string { return words([]string{"KEYS *", "SELECT 3", "KEYS *"}[i]) })
			if reachable := len(lists[0].Items) + len(lists[2].Items); stored != reachable {
				t.Errorf("the nodes hold %d keys, and the tenant has %d", stored, reachable)
			}
		})
	}
	for _, cluster := range stack.Clusters {
		wantNotifications(t, cluster, "")
	}
}

func byNode(a, b probe.Database) int {
	return cmp.Or(strings.Compare(a.Node.Addr, b.Node.Addr), a.Number-b.Number)
}

func wantNotifications(t *testing.T, cluster *devstack.Cluster, flags string) {
	t.Helper()
	for _, node := range cluster.Nodes() {
		devtest.Eventually(t, func() error {
			settings, err := node.Do(t.Context(), "CONFIG", "GET", "notify-keyspace-events").AsStrMap()
			if got := settings["notify-keyspace-events"]; err == nil && got != flags {
				err = fmt.Errorf("%s has the notifications %q, want %q", node.Name(), got, flags)
			}
			return err
		})
	}
}

func TestCommandsOnSeveralKeysCrossAChangeOfMode(t *testing.T) {
	t.Parallel()
	n := createTenant(t, sharedPlatform(t), api.NewTenant{Clusters: words("solo-1"), Policy: api.PolicyPatch{SplitTransactions: new(true)}})
	for client := range 6 {
		c := n.signIn(client % 2)
		a, b, d := key(3*client), key(3*client+1), key(3*client+2)
		repeat(t, func(i int) error {
			n.pace(0)
			v := strconv.Itoa(i)
			commands := [][][]string{
				{{"MSET", a, v, b, v, d, v}, {"MGET", a, b, d}, {"DEL", a, b, d}},
				{{"MULTI"}, {"MSET", a, v, b, v}, {"SET", d, v}, {"MGET", a, b, d}, {"EXEC"}, {"DEL", a, b, d}},
			}[client/3]
			replies, err := succeed(c, commands...)
			if got := fmt.Sprint(replies); err == nil && (!strings.Contains(got, fmt.Sprintf("*[%q %q %q]", v, v, v)) || !strings.HasSuffix(got, ":3]")) {
				err = fmt.Errorf("round %d got %s", i, got)
			}
			return err
		})
	}
	n.move("alpha", "beta")
	for range 3 {
		n.step("switch")
		n.step("rollback")
	}
}

func TestGrowingToThreeClustersCopiesAThird(t *testing.T) {
	t.Parallel()
	const keys = 9000
	stack := platform(t, "alpha", "beta", "gamma")
	n := newTenant(t, stack, "alpha", "beta")
	n.fill(keys)
	m := n.move("alpha", "beta", "gamma")
	copied, arrived := m.Progress.KeysCopied+m.Progress.ChangesCopied, 0
	for _, node := range stack.Cluster("gamma").Primaries() {
		arrived += probe.Database{Node: node, Number: n.placed().Placement.Follower.Databases[2].Number}.Keys(t)
	}
	if t.Logf("copied %d of %d keys", copied, keys); copied != int64(arrived) || copied < keys*30/100 || copied > keys*37/100 || m.Partitions != 1365 {
		t.Errorf("%d keys of %d partitions were copied and %d arrived, want a third", copied, m.Partitions, arrived)
	}
	n.step("switch")

	// The old clusters still have what moved, and nothing shows it.
	c := n.signIn(0)
	c.Want(":9000", "DBSIZE")
	if listed, scanned := len(c.Do("KEYS", "*").Items), scanAll(c, "0", nil); listed != keys || len(scanned) != keys {
		t.Errorf("KEYS gives %d keys and SCAN %d", listed, len(scanned))
	}
	c.Want("+OK", "FLUSHDB")
	c.Want(":0", "DBSIZE")
	c.Want("nil", "RANDOMKEY")
	c.Want("+OK", "SET", "only", "v")
	n.step("rollback")
	c.Want(`*["only"]`, "KEYS", "*")
	c.Want(`"only"`, "RANDOMKEY")
}

// scanAll adds the keys of a scan from cursor on to found, and returns that.
func scanAll(c *wire.Conn, cursor string, found map[string]bool) map[string]bool {
	if found == nil {
		found = make(map[string]bool)
	}
	for cursor = scanOnce(c, cursor, found); cursor != "0"; {
		cursor = scanOnce(c, cursor, found)
	}
	return found
}

func scanOnce(c *wire.Conn, cursor string, found map[string]bool) (next string) {
	page := c.Do("SCAN", cursor, "COUNT", "100")
	for _, key := range page.Items[1].Texts() {
		found[key] = true
	}
	return page.Items[0].Text
}

func TestCopiesOfMovedKeysAreNeitherMeteredNorEvicted(t *testing.T) {
	t.Parallel()
	const quota, size = 4 * mib, 1 << 10
	n := createTenant(t, sharedPlatform(t), api.NewTenant{Clusters: words("alpha"), Quota: api.QuotaPatch{MemoryBytes: new(int64(quota))}, Policy: api.PolicyPatch{Eviction: new(snapshot.EvictLRU)}})
	c, value := n.signIn(0), strings.Repeat("v", size)
	write := func(from, count int) {
		run(t, c, count, func(i int) []string { return []string{"SET", key(from + i), value} })
	}
	const fitting = quota * 6 / 10 / size
	write(0, fitting)
	n.move("alpha", "beta")
	n.step("switch")
	for range 5 { // enough for several readings
		write(0, fitting)
	}
	c.Want(":"+strconv.Itoa(fitting), "DBSIZE")

	write(fitting, 3*quota/size)
	if kept, _ := strconv.Atoi(c.Do("DBSIZE").Text); kept < fitting || kept > quota*5/4/size {
		t.Errorf("%d keys are kept, of about %d that fit", kept, quota/size)
	}
	if m := n.step("rollback"); m.Progress.Parity.Repaired > 0 {
		t.Errorf("eviction took copies: parity repaired %d keys", m.Progress.Parity.Repaired)
	}
}
