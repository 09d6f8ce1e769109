package protocol

import (
	"net"
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// blocker is a command that blocks for ever, the command that wakes it, and its
// reply then.
type blocker struct{ command, wake, reply string }

// blockers returns one for each blocking command, on keys of the hash tag k.
func (a *app) blockers(setup *wire.Conn) []blocker {
	setup.Want("+OK", "XGROUP", "CREATE", "{k}group", "g", "$", "MKSTREAM")
	score := a.either(`"1"`, ",1")
	entry := func(key string) string {
		body := strconv.Quote(key) + ` *[*["1-1" *["f" "v"]]]`
		return a.either("*[*["+body+"]]", "%["+body+"]")
	}
	return []blocker{
		{"BLPOP {k}none {k}1 0", "RPUSH {k}1 v", `*["{k}1" "v"]`},
		{"BRPOP {k}2 0", "RPUSH {k}2 v", `*["{k}2" "v"]`},
		{"BLMOVE {k}3 {k}moved LEFT RIGHT 0", "RPUSH {k}3 v", `"v"`},
		{"BRPOPLPUSH {k}4 {k}moved 0", "RPUSH {k}4 v", `"v"`},
		{"BLMPOP 0 1 {k}5 LEFT", "RPUSH {k}5 v", `*["{k}5" *["v"]]`},
		{"BZPOPMIN {k}6 0", "ZADD {k}6 1 v", `*["{k}6" "v" ` + score + "]"},
		{"BZPOPMAX {k}7 0", "ZADD {k}7 1 v", `*["{k}7" "v" ` + score + "]"},
		{"BZMPOP 0 1 {k}8 MIN", "ZADD {k}8 1 v", `*["{k}8" *[*["v" ` + score + "]]]"},
		{"XREAD BLOCK 0 STREAMS {k}stream $", "XADD {k}stream 1-1 f v", entry("{k}stream")},
		{"XREADGROUP GROUP g me BLOCK 0 STREAMS {k}group >", "XADD {k}group 1-1 f v", entry("{k}group")},
	}
}

func TestBlockedCommandsOutlastTheDeadlineAndHoldUpNobody(t *testing.T) {
	everyWay(t, func(a *app) {
		other, where := a.connect(0), a.locate("k")
		blockers := a.blockers(other)
		a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(500))})
		var clients []*wire.Conn
		for i, b := range blockers {
			clients = append(clients, a.connect(0))
			clients[i].SendRaw(pipeline(b.command, "ECHO behind"))
			a.awaitBlocked(where, i+1)
		}
		// This one's own timeout is what lets the tenant's pass.
		other.Want(a.nullArray(), "BLPOP", "{k}none", "0.7")
		a.setPolicy(api.PolicyPatch{TimeoutMS: new(int64(20_000))})

		other.Want("+OK", "SET", "{k}plain", "v")
		waker := a.connect(1)
		for i, b := range blockers {
			waker.SendRaw(pipeline(b.wake))
			waker.Next()
			clients[i].Want(b.reply)
			clients[i].Want(`"behind"`)
		}
	})
}

func TestBlockingCommandKeepsItsPlaceInAPipeline(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.connect(0)
		for range 20 {
			c.SendRaw(pipeline("RPUSH k a b", "BRPOP k 0", "LRANGE k 0 -1", "DEL k"))
		}
		for range 20 {
			c.Want(":2")
			c.Want(`*["k" "b"]`)
			c.Want(`*["a"]`)
			c.Want(":1")
		}
		c.Want("-ERR timeout is negative", "BLPOP", "k", "-1")
		c.Want("-ERR timeout is not a float or out of range", "BLPOP", "k", "soon")
		if n := a.dedicated(); n != 1 {
			a.Fatalf("one client took %d connections", n)
		}
	})
}

func TestBlockedClientThatLeavesPopsNothing(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		other, where := a.connect(1), a.locate("k")
		blockers := a.blockers(other)
		var clients []*wire.Conn
		for i, b := range blockers {
			clients = append(clients, a.connect(0))
			clients[i].SendRaw(pipeline(b.command, "SET {k}behind 1"))
		}
		a.awaitBlocked(where, len(blockers))
		for _, c := range clients {
			a.check(c.Close())
		}
		a.awaitDedicated(0)
		a.awaitBlocked(where, 0)

		for _, b := range blockers {
			other.SendRaw(pipeline(b.wake))
			other.Next()
		}
		other.Want(":8", "EXISTS", "{k}1", "{k}2", "{k}3", "{k}4", "{k}5", "{k}6", "{k}7", "{k}8")
		other.Want(":0", "EXISTS", "{k}moved", "{k}behind")
		other.Want("*[]", "XPENDING", "{k}group", "g", "-", "+", "10")
	})
}

func TestBlockedCommandWhoseConnectionBreaksGetsAnError(t *testing.T) {
	t.Parallel()
	everyWayAnew(t, func(a *app) {
		c, where := a.connect(0), a.locate("k")
		c.Send("BLPOP", "k", "0")
		a.awaitBlocked(where, 1)
		a.cut(where)
		c.Want("-TIMEOUT ...")
		c.Send("BLPOP", "k", "0")
		a.connect(1).Want(":1", "RPUSH", "k", "v")
		c.Want(`*["k" "v"]`)
	})
}

// ioredis disconnects in this way, and BullMQ reports any error that it then reads.
func TestBlockedClientThatStopsSendingGetsNoReply(t *testing.T) {
	t.Parallel()
	a := newApp(t, single, 2)
	for range 200 {
		c := a.connect(0)
		c.Send("BZPOPMIN", "marker", "0")
		socket, ok := c.Conn.(*net.TCPConn)
		if !ok {
			t.Fatalf("a %T cannot be half closed", c.Conn)
		}
		a.check(socket.CloseWrite())
		c.WantClosed()
		a.check(c.Close())
	}
}

func TestLimitOnDedicatedConnectionsGivesAClearError(t *testing.T) {
	t.Parallel()
	const limit = 3
	narrow, err := devtest.SharedStack(t).StartGateway(t.Context(), "--max-dedicated-connections", strconv.Itoa(limit))
	devtest.Check(t, err)
	t.Cleanup(func() { devtest.Check(t, narrow.Stop()) })

	everyWay(t, func(a *app) {
		a = a.through(narrow)
		c, where := a.connect(0), a.locate("k")
		var blocked []*wire.Conn
		for i := range limit {
			blocked = append(blocked, a.connect(0))
			blocked[i].Send("BLPOP", "k", "0")
		}
		a.awaitBlocked(where, limit)
		for _, command := range []string{"BLPOP k 0", "WATCH k", "SUBSCRIBE news"} {
			c.SendRaw(pipeline(command))
			a.wantWords(c.Want("-UNAVAILABLE ..."), "too many blocked, watching or subscribed clients")
		}
		transact(c, "GET k").Want("*[nil]")
		a.neighbour().through(narrow).connect(0).Want("+OK", "WATCH", "k")

		c.Want(":3", "RPUSH", "k", "v", "v", "v")
		for _, b := range blocked {
			b.Want(`*["k" "v"]`)
			b.Want("+PONG", "PING")
		}
		// Nobody is blocked now, so connections that are kept for the next
		// borrower must not stand in the way of one who needs another kind.
		c.Want(a.push(`"subscribe" "news" :1`), "SUBSCRIBE", "news")
	})
}
