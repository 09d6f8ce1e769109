package backend

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/loop/looptest"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

type outcome struct {
	reply string
	why   Failure
}

type outcomes chan outcome

func (o outcomes) Received(reply, _ []byte) { o <- outcome{reply: string(reply)} }
func (o outcomes) Failed(why Failure)       { o <- outcome{why: why} }

func run(conn *Conn, timeout time.Duration, words ...string) outcome {
	result := make(outcomes, 1)
	conn.Post(&Job{Wire: resp.AppendCommand(nil, words...), Deadline: time.Now().Add(timeout), Receiver: result})
	return <-result
}

func poolTo(t *testing.T, addr string, profile Profile) *ConnPool {
	group := looptest.Group(t)
	cluster := NewCluster(snapshot.Cluster{Kind: snapshot.KindStandalone, Addrs: []string{addr}}, group, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(cluster.Close)
	profile.Version, profile.MaxReply = resp.V2, cmp.Or(profile.MaxReply, 1<<10)
	pool := NewConnPool(cluster, group, profile)
	t.Cleanup(pool.Close)
	return pool
}

func sharedConn(t *testing.T, addr string, profile Profile) (conn *Conn) {
	pool := poolTo(t, addr, profile)
	task := pool.group.NewTask()
	task.On(func() { conn = pool.Shared(task.Loop(), addr, false) })
	return conn
}

func onLoop(conn *Conn, f func()) { conn.pool.group.NewTask().On(f) }

// The node's default user is open, so anything sent behind a refused AUTH or
// SELECT would run, in database 0.
func TestNothingIsSentBehindARefusedHandshake(t *testing.T) {
	node := devtest.PlainValkey(t)
	devtest.Check(t, node.Do(t.Context(), "ACL", "SETUSER", "pinned", "on", ">right", "~*", "+@all", "db=0,5").Error())
	for _, profile := range []Profile{
		{User: snapshot.User{Name: "pinned", Password: "wrong"}, Database: 5},
		{User: snapshot.User{Name: "pinned", Password: "right"}, Database: 6},
	} {
		if got := run(sharedConn(t, node.Addr, profile), time.Minute, "SET", "k", "v"); got != (outcome{why: Unreachable}) {
			t.Errorf("database %d: got %+v", profile.Database, got)
		}
	}
	if info, err := node.Do(t.Context(), "INFO", "keyspace").ToString(); err != nil || strings.Contains(info, "keys=") {
		t.Errorf("the command ran: %s %v", info, err)
	}
}

func TestARefusedHandshakeDoesNotQuoteThePassword(t *testing.T) {
	node := devtest.PlainValkey(t)
	// The node answers this as a server without HELLO answers that.
	pool := poolTo(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}, Setup: [][]string{{"HULLO", "3", "AUTH", "user", "hunter2"}}})
	if _, err := dial(t.Context(), pool, node.Addr, &resp.ReplyReader{MaxBytes: 1 << 10}); err == nil || !strings.Contains(err.Error(), "unknown command") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestANodesLatencyIsThatOfTheTimedJobItself(t *testing.T) {
	var watch stopwatch
	var latency metrics.Latency
	watch.writing(3)
	for range 2 {
		watch.answered(&latency)
	}
	if n := latency.Export(1).Count; n != 0 {
		t.Fatalf("%d were counted while only earlier jobs had their replies", n)
	}
	watch.answered(&latency)
	for range 2 * timedOneIn {
		watch.writing(1)
		watch.answered(&latency)
	}
	if n := latency.Export(1).Count; n != 3 {
		t.Errorf("%d were timed, want 3", n)
	}
}

func TestLateAndOversizedRepliesReachNobodyElse(t *testing.T) {
	node := devtest.PlainValkey(t)
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}})
	want := func(want outcome, timeout time.Duration, words ...string) {
		t.Helper()
		if got := run(conn, timeout, words...); got != want {
			t.Fatalf("%s: got %+v, want %+v", words[0], got, want)
		}
	}
	want(outcome{why: TooLarge}, time.Minute, "ECHO", strings.Repeat("v", 1<<20))
	want(outcome{reply: "+PONG\r\n"}, time.Minute, "PING")
	want(outcome{why: NoReply}, 500*time.Millisecond, "BLPOP", "queue", "0")
	devtest.Check(t, node.Do(t.Context(), "RPUSH", "queue", "late").Error())
	want(outcome{reply: ":0\r\n"}, time.Minute, "LLEN", "queue")
}

// The loop is held up until the next job has been posted, so the node always has
// more to write, and the replies add up to several times what it allows.
func TestSteadyStreamOfLargeRepliesKeepsItsConnection(t *testing.T) {
	const size, depth, reads = 1 << 20, 24, 200
	node := devtest.PlainValkey(t)
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "maxmemory-clients", "48mb").Error())
	devtest.Check(t, node.Do(t.Context(), "SET", "large", strings.Repeat("v", size)).Error())
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}, MaxReply: 2 * size})

	results := make(outcomes)
	for i := range reads + depth {
		if i >= depth {
			if got := <-results; len(got.reply) < size {
				t.Errorf("read %d: got %+v", i-depth, got)
			}
		}
		if i < reads {
			conn.Post(&Job{Wire: resp.AppendCommand(nil, "GET", "large"), Deadline: time.Now().Add(time.Minute), Receiver: results})
		}
	}
}

func TestAJobIsNotWrittenToAStreamThatWasGivenUp(t *testing.T) {
	node := devtest.PlainValkey(t)
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}})
	results := make(outcomes, 1)
	for range 20 {
		run(conn, time.Minute, "PING")
		onLoop(conn, func() {
			conn.hangUp() // as when it has been idle
			conn.Send(&Job{Wire: resp.AppendCommand(nil, "PING"), Deadline: time.Now().Add(time.Minute), Receiver: results})
		})
		if got := <-results; got.reply != "+PONG\r\n" {
			t.Fatalf("got %+v", got)
		}
	}
}

// The node is paused until the socket has refused some of the output.
func TestNothingIsLostToAFullSocket(t *testing.T) {
	node := devtest.PlainValkey(t)
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}, MaxReply: 2 * resp.LargeBytes})
	run(conn, time.Minute, "PING")
	devtest.Check(t, node.Pause())
	results, values := make(outcomes, 400), make([]string, 400)
	for i := range values {
		values[i] = strings.Repeat(string(rune('a'+i%26)), resp.LargeBytes-200+i)
		conn.Post(&Job{Wire: resp.AppendCommand(nil, "ECHO", values[i]), Deadline: time.Now().Add(time.Minute), Receiver: results})
	}
	devtest.Eventually(t, func() (err error) {
		onLoop(conn, func() {
			if socket := conn.stream.socket; socket.Unwritten() == 0 || socket.Writable() {
				err = errors.New("the socket is not full")
			}
		})
		return err
	})
	devtest.Check(t, node.Resume())
	for i, value := range values {
		if got := <-results; got.reply != string(resp.AppendBulk(nil, value)) {
			t.Fatalf("reply %d has %d bytes, and the failure %d", i, len(got.reply), got.why)
		}
	}
}

func TestAnIdleConnectionClosesAndOpensAgainForTheNextJob(t *testing.T) {
	node := devtest.PlainValkey(t)
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}})
	first, now := run(conn, time.Minute, "CLIENT", "ID"), time.Now()
	onLoop(conn, func() {
		conn.checkDeadlines(now)
		conn.checkDeadlines(now.Add(idleAfter - time.Second))
		if conn.stream.ending {
			t.Error("it was closed early")
		}
		conn.checkDeadlines(now.Add(idleAfter))
	})
	if next := run(conn, time.Minute, "CLIENT", "ID"); next == first || next.reply == "" {
		t.Errorf("the node's client was %+v, and is %+v", first, next)
	}
}
