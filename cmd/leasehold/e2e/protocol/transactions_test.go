package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestTransactionWithoutWatchTakesNoDedicatedConnection(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		open, other := a.connect(0), a.connect(0)
		open.Want("+OK", "MULTI")
		open.Want("+QUEUED", "INCR", "{k}a")
		open.Want("+QUEUED", "BLPOP", "{k}list", "0")
		transact(other, "SET {k}a 41", "GET {k}b").Want("*[+OK nil]")
		open.Want("*[:42 "+a.nullArray()+"]", "EXEC")
		if n := a.dedicated(); n != 0 {
			a.Fatalf("%d dedicated connections", n)
		}
	})
}

func TestTransactionAbortsOnlyForErrorsFoundWhileQueueing(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.connect(0)
		c.Want("+OK", "MULTI")
		c.Want("+QUEUED", "SET", "k", "1")
		c.Want("-ERR wrong number of arguments...", "GET")
		c.Want("-EXECABORT ...", "EXEC")
		c.Want("+OK", "MULTI")
		c.Want("+QUEUED", "SET", "k", "1")
		c.Want("+OK", "DISCARD")
		c.Want("nil", "GET", "k")

		transact(c, "SET k text", "INCR k", "APPEND k s").Want("*[+OK -ERR value is not an integer or out of range :5]")
		transact(c).Want("*[]")
	})
}

func TestWatchSeesAWriteThroughAnyGateway(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c := a.connect(0)
		for _, writer := range []*wire.Conn{c, a.connect(0), a.connect(1)} {
			c.Want("+OK", "WATCH", "{k}a")
			c.Want("+OK", "WATCH", "{k}b")
			writer.Want("+OK", "SET", "{k}a", "theirs")
			transact(c, "SET {k}a mine").Want(a.nullArray())
			c.Want(`"theirs"`, "GET", "{k}a")
		}

		c.Want("+OK", "WATCH", "{k}a")
		a.neighbour().connect(0).Want("+OK", "SET", "{k}a", "a neighbour's")
		transact(c, "SET {k}a mine").Want("*[+OK]")
	})
}

func TestEveryEndOfAWatchHandsItsConnectionOnClean(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		for name, end := range map[string]func(c *wire.Conn){
			"EXEC":     func(c *wire.Conn) { transact(c, "GET {k}old").Want("*[...") },
			"conflict": func(c *wire.Conn) { c.Do("INCR", "{k}old"); transact(c).Want(a.nullArray()) },
			"UNWATCH":  func(c *wire.Conn) { c.Want("+OK", "UNWATCH") },
			"DISCARD":  func(c *wire.Conn) { c.Do("MULTI"); c.Want("+OK", "DISCARD") },
			"abort":    func(c *wire.Conn) { c.Do("MULTI"); c.Do("NONSENSE"); c.Want("-EXECABORT ...", "EXEC") },
		} {
			first, next := a.connect(0), a.connect(0)
			first.Want("+OK", "WATCH", "{k}old")
			end(first)

			next.Want("+OK", "WATCH", "{k}new")
			if n := a.dedicated(); n != 1 {
				a.Fatalf("after %s, one watch takes %d connections", name, n)
			}
			first.Want(":...", "INCR", "{k}old")
			transact(next, "SET {k}new 1").Want("*[+OK]")
		}
	})
}

func TestWatchWhoseConnectionBreaksIsAConflict(t *testing.T) {
	t.Parallel()
	everyWayAnew(t, func(a *app) {
		c, where := a.connect(0), a.locate("k")
		c.Want("+OK", "WATCH", "k")
		a.cut(where)
		a.awaitDedicated(0)
		transact(c, "SET k mine").Want(a.nullArray())
		a.await(c, "nil", "GET", "k")

		c.Want("+OK", "WATCH", "k")
		transact(c, "SET k mine").Want("*[+OK]")
	})
}

// increment adds one to a counter with WATCH, however many attempts that takes.
func increment(c *wire.Conn, key string) error {
	for {
		read, err := exchange(c, "WATCH "+key, "GET "+key)
		if err != nil {
			return err
		}
		n, _ := strconv.Atoi(read.Text)
		reply, err := exchange(c, "MULTI", fmt.Sprintf("SET %s %d", key, n+1), "EXEC")
		if err != nil || !reply.Null {
			return err
		}
	}
}

// exchange pipelines commands and returns the last reply, from any goroutine.
// An error reply is an error.
func exchange(c *wire.Conn, commands ...string) (reply wire.Value, err error) {
	err = c.TryWrite(pipeline(commands...))
	for i := 0; i < len(commands) && err == nil; i++ {
		if reply, err = c.TryRead(); reply.Kind == '-' {
			err = fmt.Errorf("%s: %s", commands[i], reply)
		}
	}
	return reply, err
}

func TestRacingWatchersLoseNoUpdate(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		const clients, each = 4, 20
		var group errgroup.Group
		for i := range clients {
			c := a.connect(i)
			group.Go(func() (err error) {
				for n := 0; n < each && err == nil; n++ {
					err = increment(c, "counter")
				}
				return err
			})
		}
		a.check(group.Wait())
		a.connect(0).Want(strconv.Quote(strconv.Itoa(clients*each)), "GET", "counter")
	})
}

func TestPublishInATransactionIsSentOnlyIfItRuns(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		c, listener := a.connect(0), a.subscriber(1, "SUBSCRIBE", "done")
		c.Want("+OK", "WATCH", "result")
		c.Want("+OK", "SET", "result", "0")
		transact(c, "SET result 1", "PUBLISH done never").Want(a.nullArray())

		transact(c, "SET result 2", "PUBLISH done first", "GET result").Want(`*[+OK :1 "2"]`)
		transact(c, "PUBLISH done second").Want("*[:1]")
		listener.Want(a.push(`"message" "done" "first"`))
		listener.Want(a.push(`"message" "done" "second"`))
	})
}

// refuseLast sends a transaction whose last command must be refused as it is queued, and returns that refusal.
func refuseLast(c *wire.Conn, code string, commands ...string) wire.Value {
	c.SendRaw(pipeline(slices.Concat([]string{"MULTI"}, commands, []string{"EXEC"})...))
	c.Want("+OK")
	for range commands[1:] {
		c.Want("+QUEUED")
	}
	defer c.Want("-EXECABORT ...")
	return c.Want("-" + code + " ...")
}

func TestTransactionAcrossHashTagsNamesTheRemediesAndRunsNothing(t *testing.T) {
	t.Parallel()
	whenSharded(t, func(a *app) {
		c := a.connect(0)
		for _, commands := range [][]string{{"SET a 1", "SET b 1"}, {"MSET a 1 b 1"}, {"SET a 1", "DBSIZE"}} {
			a.wantWords(refuseLast(c, "CROSSSLOT", commands...), "hash tag", "split_transactions", "single")
		}
		c.Want("+OK", "WATCH", "a")
		a.wantWords(refuseLast(c, "CROSSSLOT", "SET b 1"), "split_transactions")
		a.wantWords(c.Want("-CROSSSLOT ...", "WATCH", "a", "b"), "hash tag", "single")
		c.Want(":0", "DBSIZE")
	})
}

func TestTransactionOverUnrelatedKeysAnswersInOrder(t *testing.T) {
	t.Parallel()
	everyWay(t, func(a *app) {
		if a.tenant.Mode == sharded {
			a.setPolicy(api.PolicyPatch{SplitTransactions: new(true)})
		}
		c := a.connect(0)
		var commands, want []string
		for round := range 2 {
			for i := range 40 {
				commands = append(commands, fmt.Sprintf("INCRBY n%d %d", i, i))
				want = append(want, fmt.Sprintf(":%d", i*(round+1)))
			}
		}
		transact(c, commands...).Want(fmt.Sprintf("*%v", want))

		transact(c, "MSET a 1 b 2 c 3", "EXPIRE a 100", "ECHO between", "LPOP b", "MGET c none a", "DBSIZE", "DEL a b none").
			Want(`*[+OK :1 "between" -WRONGTYPE Operation against a key holding the wrong kind of value *["3" nil "1"] :43 :2]`)

		c.Want("+OK", "WATCH", "c")
		a.connect(1).Want(":4", "INCR", "c")
		transact(c, "SET a 1", "SET b 1", "SET c 1").Want(a.nullArray())
		c.Want(`*[nil nil "4"]`, "MGET", "a", "b", "c")
	})
}

func TestSplitTransactionStillRefusesOneCommandAcrossHashTags(t *testing.T) {
	t.Parallel()
	whenSharded(t, func(a *app) {
		a.setPolicy(api.PolicyPatch{SplitTransactions: new(true)})
		c := a.connect(0)
		refuseLast(c, "CROSSSLOT", "SET a 1", "RENAME a b")
		c.Want(":0", "EXISTS", "a", "b")
	})
}

func TestWatchedKeysAreBounded(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharded, 2).withOwnGateway("--max-request-bytes", "64KiB")
	c, long := a.connect(0), strings.Repeat("x", 40<<10)
	c.Want("+OK", "WATCH", "{k}a"+long)
	c.Want("-ERR the watched keys are larger than the limit...", "WATCH", "{k}b"+long)
	transact(c, "SET {k}a v").Want(a.nullArray())
	c.Want("+OK", "WATCH", "{k}b"+long)
	transact(c, "SET {k}a v").Want("*[+OK]")
}
