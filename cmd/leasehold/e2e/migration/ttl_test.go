package migration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func (n *tenant) startMirror(to ...string) {
	n.t.Helper()
	n.start(api.NewMigration{To: to, Strategy: "ttl", MigrationPatch: unhindered()})
	n.until(func(m api.Migration) bool { return m.Progress.Parity.Compared > 0 || m.Progress.InSync })
}

func TestACacheMovesOnceItsKeysHaveExpired(t *testing.T) {
	t.Parallel()
	const keys, ttl, period = 300, 6 * time.Second, 40 * time.Millisecond
	n := newTenant(t, platform(t, "alpha", "beta"), "alpha")
	// The keys expire at all times, so that the misses come evenly from the start.
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	run(t, n.signIn(0), keys, func(i int) []string {
		return []string{"SET", key(i), key(i), "PX", millis(time.Millisecond + rand.N(ttl-time.Millisecond))}
	})
	// A slower machine makes fewer reads between two expiries, which lowers any cache's hit rate. So the test counts
	// only the misses that the move is to blame for: those of a key that was filled, and cannot have expired yet.
	lifetime := func(i int) time.Duration { return ttl/2 + ttl/2*time.Duration(i)/keys }
	var liveUntil [keys]atomic.Int64
	var reads, lost atomic.Int64
	for client := range 4 {
		c, began := n.signIn(client%2), time.Now()
		repeat(t, func(round int) error {
			time.Sleep(time.Until(began.Add(time.Duration(round) * period)))
			var picked []int
			var due []int64
			var batch, fills [][]string
			for range 20 {
				i := rand.N(keys)
				picked, due, batch = append(picked, i), append(due, liveUntil[i].Load()), append(batch, []string{"GET", key(i)})
			}
			replies, err := succeed(c, batch...)
			if err != nil {
				return err
			}
			var missed []int
			now := time.Now()
			for at, i := range picked {
				switch reply := replies[at]; {
				case reply.Null:
					missed, fills = append(missed, i), append(fills, []string{"SET", key(i), key(i), "PX", millis(lifetime(i))})
					if now.UnixMilli() < due[at] {
						lost.Add(1)
					}
				case reply.Text != key(i):
					return fmt.Errorf("%s is %s", key(i), reply)
				}
			}
			reads.Add(int64(len(batch)))
			_, err = succeed(c, fills...)
			for _, i := range missed {
				liveUntil[i].Store(now.Add(lifetime(i)).UnixMilli())
			}
			return err
		})
	}
	// pointsLost returns how far the hit rate was below that of a cache which keeps each key until it expires.
	pointsLost := func(during func()) float64 {
		firstReads, firstLost := reads.Load(), lost.Load()
		during()
		return 100 * float64(lost.Load()-firstLost) / float64(reads.Load()-firstReads)
	}
	if before := pointsLost(func() { time.Sleep(ttl * 3 / 2) }); before != 0 {
		t.Errorf("the hit rate lost %.2f points before the move", before)
	}

	began := time.Now()
	n.startMirror("beta")
	n.refused("switch", "dual_write")
	m := n.await("ready")
	if took := time.Since(began); took < ttl/2 || m.Progress.KeysCopied > 0 || m.Progress.Parity.SampledReads == 0 {
		t.Errorf("it was ready after %s, with %+v", took, m.Progress)
	}
	// An empty cache would lose about five points over this time.
	after := pointsLost(func() {
		n.step("switch")
		time.Sleep(ttl / 3)
	})
	if t.Logf("the hit rate lost %.2f points from the switch on", after); !(after <= 2) { // No reads at all give NaN.
		t.Error("want at most 2")
	}
	n.step("rollback")
	n.step("switch")
	n.step("decommission")
	n.wantOn(snapshot.ModeSharded, "beta")
}

func TestAMirrorTakesOverwritesAndDropsWhatItCannotFollow(t *testing.T) {
	t.Parallel()
	n := createTenant(t, sharedPlatform(t), api.NewTenant{Clusters: words("alpha"), Policy: api.PolicyPatch{SplitTransactions: new(true)}})
	c := n.signIn(0)
	c.Want("+OK", "SET", "lasting", "v")
	n.startMirror("solo-1")
	n.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, `key "lasting" has no time to live`)
	})
	n.refused("switch", "lasting")

	db := n.follower("")
	for _, step := range []struct{ commands, key, want string }{
		{"SET a 1 EX 100", "a", "1"},
		{"SET a 2 XX", "a", ""},
		{"SETEX a 100 3", "a", "3"},
		{"INCR a", "a", ""},
		{"MSET a 4 b 5", "b", "5"},
		{"DEL a b", "b", ""},
		{"MULTI; MSET a 6 b 7; EXPIRE a 100; EXPIRE b 100; EXEC", "a", "6"},
		{"MULTI; SET a 8; DISCARD; SET b 9 EX 100", "a", "6"},
		{"WATCH a; MULTI; SET a 10; EXEC", "a", ""},
		{"EVAL return(redis.call('append',KEYS[1],1)) 1 b", "b", ""},
		{"SET a 11; PEXPIRE a 1", "a", ""},
		{"SET {t}a 12; SET {t}b 13; RENAME {t}a {t}b", "{t}b", ""},
		{"SET a 14", "a", "14"},
		{"FLUSHDB", "a", ""},
	} {
		for line := range strings.SplitSeq(step.commands+"; SET marker "+strconv.Itoa(len(step.commands))+step.key+step.want+" EX 100", "; ") {
			devtest.Check(t, asError(c.Do(words(line)...)))
		}
		// The marker follows the rest on one connection.
		devtest.Eventually(t, func() error {
			values, err := n.direct(db, "MGET", "marker", step.key).AsStrSlice()
			if err == nil && (values[0] != c.Do("GET", "marker").Text || values[1] != step.want) {
				err = fmt.Errorf("after %s the follower has %q, want %q", step.commands, values, step.want)
			}
			return err
		})
	}

	// A stale key is found, and dropped.
	c.Want("+OK", "SET", "stale", "new", "EX", "100")
	n.await("ready")
	devtest.Check(t, n.direct(db, "SET", "stale", "old", "KEEPTTL").Error())
	n.until(func(m api.Migration) bool {
		return m.Progress.InSync && slices.ContainsFunc(m.Progress.Parity.Keys, func(k api.Key) bool { return k.Text == "stale" })
	})
	n.step("switch")
	c.Want("nil", "GET", "stale")
}

func TestAMirrorThatMissesReadsIsNotReady(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	n.startMirror("solo-2")
	c := n.signIn(0)
	stop := repeat(t, func(i int) error {
		write := [][]string{{"MULTI"}, {"HSET", key(i % 20), "f", "v"}, {"EXPIRE", key(i % 20), "100"}, {"EXEC"}}
		// Reads are judged only from about 160 a second, which one for each round trip does not reach on a busy machine.
		_, err := succeed(c, append(write, slices.Repeat([][]string{{"HGET", key(i % 20), "f"}}, 50)...)...)
		return err
	})
	n.until(func(m api.Migration) bool {
		return m.Phase == "dual_write" && strings.Contains(m.Progress.Problem, "sampled reads")
	})
	stop()
	n.step("cancel")
}

func TestADeadMirrorFailsNoClient(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	n.startMirror("solo-2")
	c, node := n.signIn(0), n.stack.Cluster("solo-2").Primaries()[0]
	write := func(value string) {
		run(t, c, 200, func(i int) []string { return []string{"SET", key(i), value, "EX", "1000"} })
	}
	write("old")
	n.await("ready")
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "min-replicas-to-write", "1").Error())
	write("new")
	n.until(func(m api.Migration) bool { return m.Phase == "dual_write" })
	devtest.Check(t, node.Kill())
	write("newer")
	devtest.Check(t, node.Restart(t.Context()))
	devtest.Eventually(t, func() error {
		write("newest")
		return sameSize(t, n.stack.Cluster("solo-1").Primaries()[0], node)
	})
	n.step("cancel")
}

func TestAMirrorThatLacksKeysWhichAreKeptAliveIsNotReady(t *testing.T) {
	t.Parallel()
	const keys = 50
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	c := n.signIn(0)
	run(t, c, keys, func(i int) []string { return []string{"SET", key(i), "session", "EX", "5"} })
	n.startMirror("solo-2")
	run(t, c, keys, func(i int) []string { return []string{"EXPIRE", key(i), "1000"} })
	n.until(func(m api.Migration) bool { return strings.Contains(m.Progress.Problem, "lacks 50 of 50 keys") })
	n.refused("switch", "strategy copy")
}

func TestMirroredWritesRunOnceAndInOrderAcrossSwitches(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	n.startMirror("solo-2")
	n.await("ready")
	c, last := n.signIn(0), 0
	stop := repeat(t, func(int) error {
		var batch [][]string
		for i := range 4 {
			batch = append(batch, []string{"SET", "k", strconv.Itoa(last + i + 1), "EX", "100", "GET"})
		}
		replies, err := succeed(c, batch...)
		for _, reply := range replies {
			// Parity may drop the copy, which is a miss like any other.
			if err == nil && !reply.Null && reply.Text != strconv.Itoa(last) {
				err = fmt.Errorf("write %d found %s", last+1, reply)
			}
			last++
		}
		time.Sleep(time.Millisecond)
		return err
	})
	for range 3 {
		n.step("switch")
		n.step("rollback")
	}
	stop()
}

func TestAMirrorsFlushLeavesKeysThatStayUntilTheirTurn(t *testing.T) {
	t.Parallel()
	n := createTenant(t, sharedPlatform(t), api.NewTenant{Clusters: words("alpha"), Policy: api.PolicyPatch{SplitTransactions: new(true)}})
	n.fill(20)
	n.startMirror("alpha", "beta")
	commands := [][]string{{"MULTI"}}
	for i := range 20 {
		commands = append(commands, []string{"GET", key(i)})
	}
	replies, err := succeed(n.signIn(0), append(commands, words("FLUSHDB"), words("EXEC"))...)
	devtest.Check(t, err)
	if exec := replies[len(replies)-1]; strings.Contains(exec.String(), "nil") {
		t.Errorf("EXEC gave %s", exec)
	}
}
