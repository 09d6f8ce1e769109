package quotas

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

const countScript = `#!lua flags=allow-cross-slot-keys,no-writes
local use = 0
for _, key in ipairs(redis.call('keys', '*')) do
  local size = redis.pcall('memory', 'usage', key, 'samples', 0)
  if type(size) == 'number' then use = use + size + 32 end
end
return use`

// useOf counts key by key, atomically on each node and on all nodes at once.
func useOf(databases []probe.Database) (int64, error) {
	var total atomic.Int64
	var nodes errgroup.Group
	for _, db := range databases {
		nodes.Go(func() error {
			c, err := db.Node.Client(db.Number)
			if err != nil {
				return err
			}
			// Without ASKING the script would not see the keys of a slot that is moving in.
			use, err := c.DoMulti(context.Background(), c.B().Asking().Build(), c.B().Eval().Script(countScript).Numkeys(0).Build())[1].AsInt64()
			total.Add(use)
			return err
		})
	}
	err := nodes.Wait()
	return total.Load(), err
}

func (n *tenant) use(t *testing.T) int64 {
	t.Helper()
	use, err := useOf(n.placed.Databases())
	devtest.Check(t, err)
	return use
}

// watchUse counts again and again. What it returns checks that no count passed 1.25 times bound.
func watchUse(t *testing.T, databases []probe.Database, bound int64) (check func()) {
	return background(t, func(ctx context.Context) error {
		var peak int64
		for last := false; !last; {
			last = ctx.Err() != nil
			began := time.Now()
			use, err := useOf(databases)
			if peak = max(peak, use); err != nil {
				return err
			}
			// A count stops its node, and the ledger with it, so most of the time is left to the load.
			select {
			case <-ctx.Done():
			case <-time.After(5*time.Since(began) + 20*time.Millisecond):
			}
		}
		if t.Logf("the peak was %.3f times %d bytes", float64(peak)/float64(bound), bound); peak > bound+bound/4 {
			return fmt.Errorf("use reached %d, which is over 1.25 times %d", peak, bound)
		}
		return nil
	})
}

func wantSettled(t *testing.T, databases []probe.Database, bound int64) {
	t.Helper()
	var use int64
	devtest.Eventually(t, func() (err error) {
		if use, err = useOf(databases); err == nil && (use < bound-bound/10 || use > bound+bound/10) {
			err = fmt.Errorf("use is %d, which is not within 10%% of %d", use, bound)
		}
		return err
	})
	t.Logf("it settled at %.3f", float64(use)/float64(bound))
}

// load is a number of steps, each of a few commands, to send flat out.
type load struct {
	steps, depth int
	step         func(i int) [][]string
	// mayFill lets commands get OOM.
	mayFill bool
}

// values writes new keys, each with a prefix in turn, until they come to total bytes.
func values(size int, total int64, prefixes ...string) load {
	value := filler(size)
	return load{steps: int(total) / size, depth: max(2, 32*kib/size), step: func(i int) [][]string {
		return [][]string{{"SET", prefixes[i%len(prefixes)] + strconv.Itoa(i), value}}
	}}
}

// send shares the steps between clients, and returns the number of commands that got OOM.
func (l load) send(clients ...*wire.Conn) (refused int64, err error) {
	var next, full atomic.Int64
	var group errgroup.Group
	for _, c := range clients {
		group.Go(func() error {
			for {
				var commands [][]string
				end := int(next.Add(int64(l.depth)))
				for i := end - l.depth; i < min(end, l.steps); i++ {
					commands = append(commands, l.step(i)...)
				}
				replies, err := pipeline(c, commands)
				if err != nil || len(commands) == 0 {
					return err
				}
				for i, reply := range replies {
					if l.mayFill && (fails(reply, "OOM") || fails(reply, "EXECABORT")) {
						full.Add(1)
					} else if reply.Kind == '-' {
						return fmt.Errorf("%.60q: %s", commands[i], reply)
					}
				}
			}
		})
	}
	err = group.Wait()
	return full.Load(), err
}

// flood sends a load through two connections to each of the gateways.
func (n *tenant) flood(t *testing.T, l load, gateways ...int) (refused int64) {
	t.Helper()
	var clients []*wire.Conn
	for _, gateway := range slices.Repeat(gateways, 2) {
		clients = append(clients, n.signIn(t, gateway))
	}
	refused, err := l.send(clients...)
	devtest.Check(t, err)
	return refused
}

// keepNeighbour has another tenant write on. What it returns checks that it was
// never refused and has every key.
func keepNeighbour(t *testing.T, n *tenant) (check func()) {
	c, written := n.signIn(t, 0), 0
	c.Want("+OK", "FLUSHDB")
	stop := background(t, func(ctx context.Context) error {
		for ; ctx.Err() == nil || written == 0; time.Sleep(5 * time.Millisecond) {
			written++
			if replies, err := pipeline(c, [][]string{{"SET", strconv.Itoa(written), "kept"}}); err != nil || replies[0].Kind == '-' {
				return fmt.Errorf("the neighbour's write gave %v (%w)", replies, err)
			}
		}
		return nil
	})
	return func() {
		stop()
		c.Want(":"+strconv.Itoa(written), "DBSIZE")
	}
}

// members returns a SADD of count members.
func members(key string, from, count int) []string {
	words := []string{"SADD", key}
	for i := range count {
		words = append(words, fmt.Sprintf("member-%040d", from+i))
	}
	return words
}

func TestATenantThatWritesTenTimesItsQuotaStaysNearIt(t *testing.T) {
	t.Parallel()
	stack := platform(t, 2)
	neighbours := map[string]*tenant{}
	for _, cluster := range []string{"alpha", "solo"} {
		neighbours[cluster] = newTenant(t, stack, cluster, api.QuotaPatch{}, api.PolicyPatch{})
	}
	for _, c := range []struct {
		name    string
		quota   int64
		settles bool
		prepare func(t *testing.T, c *wire.Conn, quota int64) load
	}{
		{"small values", 1 * mib, true, func(_ *testing.T, _ *wire.Conn, quota int64) load { return values(256, 10*quota, "key:") }},
		{"large values", 2 * mib, true, func(_ *testing.T, _ *wire.Conn, quota int64) load { return values(int(quota/32), 10*quota, "key:") }},
		{"one hash tag", 1 * mib, false, func(_ *testing.T, _ *wire.Conn, quota int64) load { return values(512, 10*quota, "{tag}") }},
		{"one list among small keys", 6 * mib, false, func(t *testing.T, c *wire.Conn, quota int64) load {
			mustRun(t, c, series(100, func(i int) []string {
				words := []string{"MSET"}
				for j := range 500 {
					words = append(words, fmt.Sprintf("{%d}%d", i, j), "small")
				}
				return words
			}))
			push := [][]string{append([]string{"RPUSH", "list"}, slices.Repeat([]string{filler(kib)}, 16)...)}
			return load{steps: int(10 * quota / (16 * kib)), depth: 8, step: func(int) [][]string { return push }}
		}},
		{"repeated SUNIONSTORE", 2 * mib, false, func(_ *testing.T, _ *wire.Conn, quota int64) load {
			// Eviction may take the sources too, so they are put back now and then.
			count := int(quota / 32 / 2 / 70)
			return load{steps: 320, depth: 16, step: func(i int) (commands [][]string) {
				if i%16 == 0 {
					commands = append(commands, members("{s}a", 0, count), members("{s}b", count, count))
				}
				return append(commands, []string{"SUNIONSTORE", "{s}" + strconv.Itoa(i), "{s}a", "{s}b"})
			}}
		}},
	} {
		ways := []struct {
			cluster  string
			gateways []int
		}{{"alpha", []int{0, 1}}, {"solo", []int{0}}, {"alpha", []int{0}}, {"solo", []int{0, 1}}}
		if *fullSize {
			c.quota = 32 * mib
		} else if c.name != "large values" { // which are the quickest
			ways = ways[:2]
		}
		for _, way := range ways {
			t.Run(fmt.Sprintf("%s/%s through %d", c.name, way.cluster, len(way.gateways)), func(t *testing.T) {
				n := newTenant(t, stack, way.cluster, api.QuotaPatch{MemoryBytes: new(c.quota)}, api.PolicyPatch{})
				defer func() {
					_, err := stack.API.DeleteTenant(t.Context(), n.Name)
					devtest.Check(t, err)
				}()
				l := c.prepare(t, n.signIn(t, 0), c.quota)
				defer keepNeighbour(t, neighbours[way.cluster])()
				defer watchUse(t, n.placed.Databases(), c.quota)()
				if n.flood(t, l, way.gateways...); c.settles {
					wantSettled(t, n.placed.Databases(), c.quota)
				}
			})
		}
	}
}

func TestOneHashTagCannotFillANodeOfABookedCluster(t *testing.T) {
	t.Parallel()
	const quota = 6 * mib
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{{Name: "alpha", MaxMemory: 32 * mib, Settings: patient}}})
	evicting := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, api.PolicyPatch{})
	refusing := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(quota))}, noEviction)
	neighbour := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(28 * mib))}, api.PolicyPatch{})
	defer keepNeighbour(t, neighbour)()
	limit := int64(quota / 3 * headroom(t, stack))
	if limit > quota/2 {
		t.Fatalf("the cap is %d, so the cluster is not booked", limit)
	}
	_, tags := evicting.ledgerNode(t)
	hot, cool := tags[0], tags[1]

	t.Run("lru evicts on that node alone", func(t *testing.T) {
		c, node := evicting.signIn(t, 0), []probe.Database{evicting.placed.Holder(t, hot)}
		c.Want("+OK", "SET", cool, "kept")
		defer watchUse(t, node, limit)()
		evicting.flood(t, values(2*kib, 4*limit, hot), 0, 1)
		wantSettled(t, node, limit)
		c.Want(`"kept"`, "GET", cool)
		const overflow = 32 * mib * 6 / 100
		c.Want("-OOM the command needs up to...", "SETRANGE", hot, strconv.FormatInt(limit+overflow, 10), "x")
	})

	t.Run("none refuses on that node alone", func(t *testing.T) {
		c, node := refusing.signIn(t, 0), []probe.Database{refusing.placed.Holder(t, hot)}
		defer watchUse(t, node, limit)()
		fill(t, c, hot)
		wantSettled(t, node, limit)
		c.Want("+OK", "SET", cool, "kept")
		// A script that has begun to write may finish, but not again and again.
		const script = "redis.call('del', KEYS[1]) return redis.call('set', KEYS[1], string.rep('x', 20000))"
		refusing.flood(t, load{steps: 300, depth: 1, mayFill: true, step: func(i int) [][]string {
			return [][]string{{"EVAL", script, "1", hot + "script" + strconv.Itoa(i)}}
		}}, 0)
	})
}

// headroom returns the multiple of its even share that a tenant may keep on a node.
func headroom(t *testing.T, stack *devstack.Stack) float64 {
	t.Helper()
	cluster := devtest.Must(stack.API.GetCluster(t.Context(), "alpha"))(t)
	return 1.08 * float64(cluster.CapacityBytes) / float64(cluster.ReservedBytes)
}
