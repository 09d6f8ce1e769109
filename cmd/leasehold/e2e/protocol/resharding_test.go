package protocol

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/tenantd/api"
)

// underEachMove runs a test for each way to move a slot. The protocols take turns,
// since a move takes far longer than anything that they change.
func underEachMove(t *testing.T, test func(*app, move)) {
	protocol := 2
	for _, name := range []string{"key by key", "at once"} {
		t.Run(name, func(t *testing.T) { test(usedApp(t, sharded, protocol), moves()[name]) })
		protocol++
	}
}

func TestTransactionRunsOnceAfterItsSlotHasMoved(t *testing.T) {
	underEachMove(t, func(a *app, how move) {
		c := a.connect(0)
		c.Want("+OK", "MSET", "{k}a", "10", "{k}b", "20")
		c.Want("+OK", "MULTI")
		c.Want("+QUEUED", "INCR", "{k}a")
		c.Want("+QUEUED", "INCR", "{k}b")
		a.move(a.locate("k"), how)
		c.SendRaw(pipeline("EXEC", "MGET {k}a {k}b"))
		c.Want("*[:11 :21]")
		c.Want(`*["11" "21"]`)
	})
}

func TestTransactionWaitsForKeysThatAMoveHasParted(t *testing.T) {
	whenSharded(t, func(a *app) {
		c, where := a.connect(0), a.locate("k")
		c.Want("+OK", "MSET", "{k}a", "10", "{k}b", "20")
		m, finish := a.beginMove(where)
		a.check(m.MoveKeys(a.Context(), where.database, "{k}a"))
		transact(c, "INCR {k}a").Want("*[:11]")
		transact(c, "INCR {k}b").Want("*[:21]")

		resent := fmt.Sprintf("leasehold_gateway_resent_total{tenant=%q}", a.tenant.Name)
		before := a.metric(resent)
		transact(c, "INCR {k}a", "INCR {k}b").Send("GET", "{k}b")
		a.awaitCount("further attempts", 3, func() int { return min(int(a.metric(resent)-before), 3) })
		finish()
		c.Want("*[:12 :22]")
		c.Want(`"22"`)
	})
}

func TestWatchDoesNotMissAWriteMadeAfterItsSlotHasMoved(t *testing.T) {
	underEachMove(t, func(a *app, how move) {
		a.setPolicy(api.PolicyPatch{SplitTransactions: new(true)})
		// The key does not exist, so the old node sees nothing happen to it. The
		// later transactions have no key that would make that node redirect them.
		transactions := []string{"SET {k}b mine", "PUBLISH news mine", "SET elsewhere mine"}
		var execs []func()
		for _, command := range transactions {
			c := a.connect(0)
			c.Want("+OK", "WATCH", "{k}a")
			execs = append(execs, func() { transact(c, command).Want(a.nullArray()) })
		}
		a.move(a.locate("k"), how)
		writer := a.connect(1)
		writer.Want("+OK", "SET", "{k}a", "theirs")
		for _, exec := range execs {
			exec()
		}
		writer.Want(":1", "DBSIZE")

		again := a.connect(0)
		again.Want("+OK", "WATCH", "{k}a")
		transact(again, "SET {k}a mine").Want("*[+OK]")
	})
}

func TestWatchDoesNotMissAKeyCreatedWhileItsSlotIsMoving(t *testing.T) {
	whenSharded(t, func(a *app) {
		c := a.connect(0)
		c.Want("+OK", "SET", "{k}data", "old")
		c.Want("+OK", "WATCH", "{k}lock")
		a.beginMove(a.locate("k"))
		a.connect(1).Want("+OK", "SET", "{k}lock", "theirs")
		transact(c, "SET {k}data mine").Want(a.nullArray())
		c.Want(`"old"`, "GET", "{k}data")
	})
}

func TestBlockedCommandsFollowTheirSlot(t *testing.T) {
	underEachMove(t, func(a *app, how move) {
		writer, where := a.connect(1), a.locate("k")
		var woken []func()
		for i, b := range a.blockers(writer) {
			c := a.connect(0)
			c.SendRaw(pipeline(b.command))
			a.awaitBlocked(where, i+1)
			woken = append(woken, func() {
				writer.SendRaw(pipeline(b.wake))
				writer.Next()
				c.Want(b.reply)
			})
		}
		a.awaitBlocked(a.move(where, how), len(woken))
		for _, wake := range woken {
			wake()
		}
	})
}

func TestBlockedCommandGetsAKeyCreatedWhileItsSlotIsMoving(t *testing.T) {
	whenSharded(t, func(a *app) {
		c, where := a.connect(0), a.locate("k")
		a.beginMove(where)
		c.Send("BLPOP", "k", "0")
		where.node = where.elsewhere()
		a.awaitBlocked(where, 1)
		a.connect(1).Want(":1", "RPUSH", "k", "job")
		c.Want(`*["k" "job"]`)
	})
}

func TestSubscriptionsOutliveASlotMove(t *testing.T) {
	underEachMove(t, func(a *app, how move) {
		listener := a.subscriber(0, "SSUBSCRIBE", "k")
		a.move(a.locate("k"), how)
		a.refreshTopology()
		a.connect(1).Want(":1", "SPUBLISH", "k", "still here")
		listener.Want(a.push(`"smessage" "k" "still here"`))
	})
}

func TestCachedKeysAreInvalidatedAcrossASlotMove(t *testing.T) {
	for name, how := range moves() {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, sharded, 3)
			c, writer := a.cachingClient(0), a.connect(1)
			writer.Want("+OK", "SET", "{k}present", "old")
			c.read("{k}present", "{k}absent")
			a.move(a.locate("k"), how)
			writer.Want("+OK", "MSET", "{k}present", "new", "{k}absent", "new")
			c.awaitDropped("{k}present", "{k}absent")

			c.read("{k}present")
			writer.Want("+OK", "SET", "{k}present", "newer")
			c.awaitDropped("{k}present")
		})
	}
}

// Valkey 9.1.0 would put the ledger's writes among the neighbour's keys if it were in database 0.
func TestLedgerThatIsWrittenWhileItsSlotMovesStaysOutOfOtherTenants(t *testing.T) {
	mover, onAlpha := newApp(t, sharded, 2), api.NewTenant{Clusters: []string{"alpha"}}
	a, b := appOn(t, mover.stack, onAlpha, 2), appOn(t, mover.stack, onAlpha, 2)
	tag := string(keyhash.Tag([]byte(probe.Locate(t, a.stack, a.tenant.Name).ID.LedgerPrefix())))
	ours, theirs, where := a.connect(0), b.connect(0), b.locate(tag)
	keys := fill(theirs, "{"+tag+"}", 3)

	// This draws out the move's snapshot, during which nothing but the ledger is written.
	a.ask(where.node, "CONFIG", "SET", "rdb-key-save-delay", "100000")
	defer a.ask(where.node, "CONFIG", "SET", "rdb-key-save-delay", "0")
	stop := a.repeat(func(i int) error {
		time.Sleep(20 * time.Millisecond)
		if err := ours.TryWrite(wire.Encode("SCRIPT", "LOAD", "return "+strconv.Itoa(i))); err != nil {
			return err
		}
		_, err := ours.TryRead()
		return err
	})
	mover.move(where, moves()["at once"])
	stop()
	b.wantSet(theirs.Do("KEYS", "*").Texts(), keys)
}
