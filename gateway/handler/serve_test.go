package handler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/loop/looptest"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// gateway serves one tenant, with the secret "secret", from an open node. It has two loops.
type gateway struct {
	t      *testing.T
	node   *devstack.Node
	loops  *loop.Set
	addr   string
	closed chan connection.Reason
}

func startGateway(t *testing.T, change func(*snapshot.Tenant)) *gateway {
	const plenty = 1 << 26
	g := &gateway{t: t, node: devtest.PlainValkey(t), loops: looptest.Set(t, 2), closed: make(chan connection.Reason, 100)}
	counts, log, user := metrics.New(prometheus.NewRegistry()), slog.New(slog.DiscardHandler), snapshot.User{Name: "default", Password: "any"}
	directory := tenant.NewDirectory(tenant.Options{Gateway: "test", Loops: g.loops, Metrics: counts, Log: log, Limits: tenant.Limits{
		ReplyBytes: plenty, HeldBytes: plenty, TotalHeldBytes: plenty, DedicatedConnections: 100, TotalDedicatedConnections: 100, BlockedKeys: 100,
	}})
	t.Cleanup(directory.Close)
	config := snapshot.Tenant{
		ID: 1, Name: "test", Mode: snapshot.ModeSingle,
		Quota:       snapshot.Quota{MemoryBytes: plenty, OpsPerSecond: plenty, BytesPerSecond: plenty, Connections: 100},
		Policy:      snapshot.Policy{TimeoutMS: 20_000, ReadFrom: snapshot.ReadPrimary},
		Credentials: []snapshot.Credential{{ID: "only", SecretHash: snapshot.HashSecret("secret")}},
		Placement: snapshot.Placement{
			Home: "solo", Databases: []snapshot.Database{{Cluster: "solo", Number: 2, ReadWrite: user, ReadOnly: user, Housekeeping: user}},
		},
	}
	change(&config)
	directory.Apply(&snapshot.Snapshot{
		Clusters: []snapshot.Cluster{{Name: "solo", Kind: snapshot.KindStandalone, Addrs: []string{g.node.Addr}, Gateway: user}},
		Tenants:  []snapshot.Tenant{config},
	})
	sessions := session.NewCommon(session.Options{Directory: directory, Metrics: counts, Limits: session.Limits{
		Request: resp.Limits{ArgumentBytes: plenty, RequestBytes: plenty, Arguments: 10_000}, SignInBytes: 1 << 10, SignInTimeout: time.Minute, ReplyBytes: plenty,
	}})
	server := connection.NewServer(connection.Options{
		Group: g.loops.NewGroup(), Log: log, Closed: func(why connection.Reason) { g.closed <- why },
		NewHandler: func(conn *connection.Conn) connection.Handler { return New(sessions.New(conn)) },
	})
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	devtest.Check(t, err)
	g.addr = listener.Addr().String()
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(ctx, listener) })
	t.Cleanup(func() {
		stop()
		devtest.Check(t, listener.Close())
		serving.Wait()
	})
	return g
}

func (g *gateway) signIn() *wire.Conn {
	client := wire.Dial(g.t, g.addr)
	client.Want("+OK", "AUTH", "secret")
	return client
}

// replaceEcho has ECHO NAME call one of some functions.
func replaceEcho(t *testing.T, calls map[string]func(*session.Session, *session.Request)) {
	echo := handlerOf(command.Commands().Named("echo"))
	original := *echo
	t.Cleanup(func() { *echo = original })
	*echo = handler{start: func(s *session.Session, r *session.Request, args [][]byte) { calls[string(args[1])](s, r) }}
}

type panicker struct{}

func (panicker) Answer([]byte) { panic("over an answer") }

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	bugs := map[string]func(s *session.Session, r *session.Request){
		"on the loop":  func(*session.Session, *session.Request) { panic("in a handler") },
		"off the loop": func(s *session.Session, _ *session.Request) { s.Block(session.Free, func() { panic("in a wait") }) },
		"in a waiter": func(s *session.Session, _ *session.Request) {
			s.Router.Send(&route.Call{Wire: resp.AppendCommand(nil, "PING"), Waiter: panicker{}})
		},
		"in reading a reply": func(_ *session.Session, r *session.Request) {
			r.Send(route.Call{
				Wire: resp.AppendCommand(nil, "EVALSHA", strings.Repeat("0", 40), "0"), Fallback: func() []byte { panic("over an error") },
			}, session.Use{})
		},
	}
	replaceEcho(t, bugs)
	g := startGateway(t, func(*snapshot.Tenant) {})
	neighbour := g.signIn()
	neighbour.Want("+OK", "SET", "k", "v")
	for bug := range bugs {
		client := g.signIn()
		client.Send("ECHO", bug)
		client.WantClosed()
		if why := <-g.closed; why != connection.Panicked {
			t.Errorf("after a panic %s, the connection closed for %s", bug, why)
		}
		neighbour.Want(`"v"`, "GET", "k")
	}
}

func TestRepliesKeepTheirOrderWhereverTheirCommandsAreServed(t *testing.T) {
	client := startGateway(t, func(*snapshot.Tenant) {}).signIn()
	large, wide := strings.Repeat("v", 2*heavyBytes), append([]string{"EXISTS"}, strings.Fields(strings.Repeat("n ", 2*heavyArgs))...)
	var commands strings.Builder
	var replies []string
	for i := 1; i <= 20; i++ {
		for _, step := range []struct {
			reply string
			words []string
		}{
			{fmt.Sprint(":", i), []string{"INCR", "n"}},
			{"+PONG", []string{"PING"}},
			{"+OK", []string{"SET", "large", large}},
			{":2", []string{"DBSIZE"}},
			{fmt.Sprint(":", 2*heavyArgs), wide},
			{"-ERR unknown command...", []string{"NONSENSE"}},
			{":1", []string{"RPUSH", "list", "x"}},
			{`*["list" "x"]`, []string{"BLPOP", "list", "0"}},
			{fmt.Sprintf(`"%d"`, i), []string{"GET", "n"}},
		} {
			commands.WriteString(wire.Encode(step.words...))
			replies = append(replies, step.reply)
		}
	}
	client.SendRaw(commands.String())
	for _, reply := range replies {
		client.Want(reply)
	}
}

func TestAWaitIsChargedToTheDeadlineThatItNames(t *testing.T) {
	const wait = 5 * time.Millisecond
	sleep := func(charge session.Charge) func(*session.Session, *session.Request) {
		return func(s *session.Session, r *session.Request) {
			before := s.Router.Late
			s.Sleep(charge, wait)
			r.Reply(resp.Status(fmt.Sprint(before >= wait, s.Router.Late >= before+wait)))
		}
	}
	replaceEcho(t, map[string]func(*session.Session, *session.Request){"free": sleep(session.Free), "command": sleep(session.ToCommand), "batch": sleep(session.ToBatch)})
	client := startGateway(t, func(*snapshot.Tenant) {}).signIn()
	client.SendRaw(wire.Encode("ECHO", "free") + wire.Encode("ECHO", "command") + wire.Encode("ECHO", "batch") + wire.Encode("ECHO", "free"))
	for _, want := range []string{"+false false", "+false true", "+false true", "+true false"} {
		client.Want(want)
	}
	client.Want("+false false", "ECHO", "free")
}

func TestAClientThatWaitsHoldsUpNoOther(t *testing.T) {
	release := make(chan struct{})
	replaceEcho(t, map[string]func(*session.Session, *session.Request){"wait": func(s *session.Session, r *session.Request) {
		s.Block(session.Free, func() { <-release })
		r.Reply(resp.OK())
	}})
	g := startGateway(t, func(*snapshot.Tenant) {})
	waiting, blocked, other := g.signIn(), g.signIn(), g.signIn()
	waiting.SendRaw(wire.Encode("SET", "before", "sent") + wire.Encode("ECHO", "wait") + wire.Encode("SET", "after", "sent"))
	blocked.Send("BLPOP", "list", "0")
	waiting.Want("+OK")
	other.Want(`*["sent" nil]`, "MGET", "before", "after")
	other.Want(":1", "RPUSH", "list", "x")
	blocked.Want(`*["list" "x"]`)
	close(release)
	waiting.Want("+OK")
	waiting.Want("+OK")
}

func TestAClientKeepsItsOrderAndStateWhileItChangesLoops(t *testing.T) {
	var groups [2]*loop.Group
	replaceEcho(t, map[string]func(*session.Session, *session.Request){"move": func(s *session.Session, r *session.Request) {
		s.Task.Join(groups[1-s.Task.Loop().Index()])
		r.Reply(resp.AppendInt(nil, s.Task.Loop().Index()))
	}})
	g := startGateway(t, func(*snapshot.Tenant) {})
	for i := range groups {
		groups[i] = g.loops.Loops()[i].NewGroup()
	}
	client := g.signIn()
	const rounds = 100
	client.SendRaw(strings.Repeat(wire.Encode("INCR", "n")+wire.Encode("INCR", "n")+wire.Encode("ECHO", "move"), rounds))
	for i := range rounds {
		client.Want(fmt.Sprint(":", 2*i+1))
		client.Want(fmt.Sprint(":", 2*i+2))
		client.Want(fmt.Sprint(":", i%2))
	}

	// A watch is on a connection of one loop's, so the client stays until it is over.
	client.Want("+OK", "WATCH", "n")
	client.Want(":0", "ECHO", "move")
	client.Want(":0", "ECHO", "move")
	g.signIn().Want("+OK", "SET", "n", "changed")
	client.Want("+OK", "MULTI")
	client.Want("*nil", "EXEC")
	client.Want(":1", "ECHO", "move")
}

func TestACommandForASilentNodeTimesOutAndThoseBehindItAreAnswered(t *testing.T) {
	g := startGateway(t, func(config *snapshot.Tenant) { config.Policy.TimeoutMS = 200 })
	client := g.signIn()
	devtest.Eventually(t, func() error {
		if reply := client.Do("GET", "k").String(); reply != "nil" {
			return errors.New(reply)
		}
		return nil
	})
	devtest.Check(t, g.node.Pause())
	client.SendRaw(wire.Encode("GET", "k") + wire.Encode("PING"))
	client.Want("-TIMEOUT no reply came...")
	client.Want("+PONG")
	devtest.Check(t, g.node.Resume())
}

func TestCommandsThatWerePaidTogetherStopAtADebtOfBytes(t *testing.T) {
	const gets, valueBytes = 1000, 100_000
	client := startGateway(t, func(config *snapshot.Tenant) { config.Quota.BytesPerSecond, config.Policy.TimeoutMS = 1<<20, 1000 }).signIn()
	devtest.Eventually(t, func() error {
		if reply := client.Do("SET", "k", strings.Repeat("v", valueBytes)).String(); reply != "+OK" {
			return errors.New(reply)
		}
		return nil
	})
	began, served := time.Now(), 0
	client.SendRaw(strings.Repeat(wire.Encode("GET", "k"), gets))
	for range gets {
		if client.Next().Kind == '$' {
			served++
		}
	}
	// Beyond the quota come the replies of two windows, which were asked for before the debt showed.
	if most := (1+time.Since(began).Seconds())*(1<<20) + 2*(8<<20); served == 0 || float64(served*valueBytes) > most {
		t.Errorf("%d were served in %s", served, time.Since(began))
	}
}

func TestAWideCommandIsFramedWhole(t *testing.T) {
	client := startGateway(t, func(*snapshot.Tenant) {}).signIn()
	client.Want("+OK", "SET", "key-that-exists", "v")
	wide := wire.Encode(append([]string{"EXISTS"}, slices.Repeat([]string{"key-that-exists"}, 9000)...)...)
	client.SendRaw(wide + wire.Encode("PING") + wide)
	for _, want := range []string{":9000", "+PONG", ":9000"} {
		client.Want(want)
	}
}

func TestACommandThatWaitedForRoomDoesNotRunOnceItsConnectionHasEnded(t *testing.T) {
	ran, unanswered := 0, make(chan *session.Session, 1000)
	replaceEcho(t, map[string]func(*session.Session, *session.Request){"never": func(s *session.Session, _ *session.Request) {
		if ran++; s.Conn.Ended() {
			t.Errorf("command %d ran after the end", ran)
		}
		unanswered <- s
	}})
	g := startGateway(t, func(*snapshot.Tenant) {})
	g.signIn().SendRaw(strings.Repeat(wire.Encode("ECHO", "never"), 100))
	s := <-unanswered
	s.Task.Post(func() { s.Dismiss(tenant.Revoked) })
	if why := <-g.closed; why != connection.Reason(tenant.Revoked) {
		t.Errorf("it closed for %s", why)
	}
}
