package connection

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/loop/looptest"
	"example.com/leasehold/gateway/resp"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const replyLimit = 4 << 20

// manual is a handler whose commands the test answers, except for ECHO.
type manual struct {
	conn   *Conn
	places chan Position
}

func (m *manual) Handle(req *resp.Request) {
	switch place := m.conn.Reserve(len(req.Wire)); string(req.Args[0]) {
	case "ECHO":
		m.conn.Reply(place, resp.AppendBulk(nil, req.Args[1]), false)
	case "BLOCK":
		m.conn.WatchBlocked().Stop()
		m.places <- place
	case "FENCE":
		m.conn.HoldPushes()
		fallthrough
	default:
		m.places <- place
	}
}

func (m *manual) Reject(err error) {
	m.conn.Reply(m.conn.Reserve(0), resp.Errorf("ERR %v", err), false)
}
func (m *manual) BeginBatch(time.Time, bool) {}
func (m *manual) EndTurn()                   {}
func (m *manual) Held() int                  { return 0 }
func (m *manual) InTransaction() bool        { return false }
func (m *manual) Flushed(_, _ int)           {}
func (m *manual) Close()                     {}

// onLoop calls f on the connection's loop, after a whole pass of it.
func (m *manual) onLoop(f func()) {
	for i := range 3 {
		done := make(chan struct{})
		m.conn.Task.Post(func() {
			if i == 2 {
				f()
			}
			close(done)
		})
		<-done
	}
}

func (m *manual) answer(place Position, text string) {
	m.onLoop(func() { m.conn.Reply(place, resp.AppendBulk(nil, text), false) })
}

type fixture struct {
	*manual
	client *wire.Conn
	raw    net.Conn
	server *Server
	closed chan Reason
}

func connect(t *testing.T, secure bool) fixture {
	f, handlers := fixture{closed: make(chan Reason, 1)}, make(chan *manual, 1)
	options := Options{
		Group: looptest.Group(t), HandshakeTimeout: time.Minute, Log: slog.New(slog.DiscardHandler), Closed: func(why Reason) { f.closed <- why },
		NewHandler: func(conn *Conn) Handler {
			conn.SetLimits(Limits{Request: resp.Limits{ArgumentBytes: replyLimit, RequestBytes: replyLimit, Arguments: 10}, ReplyBytes: replyLimit})
			m := &manual{conn, make(chan Position, 1000)}
			handlers <- m
			return m
		},
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	devtest.Check(t, err)
	f.raw, err = new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	devtest.Check(t, err)
	if secure {
		files := devtest.Certificates(t)
		certificate, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		devtest.Check(t, err)
		config := files.ClientConfig()
		options.TLS, config.ServerName = &tls.Config{Certificates: []tls.Certificate{certificate}}, "127.0.0.1"
		f.raw = tls.Client(splitWrites{f.raw}, config)
	}
	f.server = NewServer(options)
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { f.server.Serve(ctx, listener) })
	t.Cleanup(func() {
		stop()
		devtest.Check(t, listener.Close())
		serving.Wait()
	})
	f.client = wire.Over(t, f.raw)
	f.client.Want(`"ready"`, "ECHO", "ready")
	f.manual = <-handlers
	return f
}

// splitWrites cuts each TLS record in its header and in its body.
type splitWrites struct{ net.Conn }

func (c splitWrites) Write(b []byte) (int, error) {
	for _, part := range [][]byte{b[:2], b[2 : len(b)-1], b[len(b)-1:]} {
		if _, err := c.Conn.Write(part); err != nil {
			return 0, err
		}
	}
	return len(b), nil
}

func plainAndTLS(t *testing.T, test func(*testing.T, fixture)) {
	for _, secure := range []bool{false, true} {
		t.Run(fmt.Sprint("tls=", secure), func(t *testing.T) { test(t, connect(t, secure)) })
	}
}

func TestRepliesComeInTheOrderOfTheirCommands(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, f fixture) {
		sizes := []int{1, 5000, resp.LargeBytes - 20, 10, resp.LargeBytes + 1, 0, 300_000, 7}
		text := func(i int) string { return strings.Repeat(string(rune('a'+i)), sizes[i]) }
		f.client.SendRaw(strings.Repeat(wire.Encode("LATER"), len(sizes)))
		var places []Position
		for range sizes {
			places = append(places, <-f.places)
		}
		for _, i := range []int{7, 2, 4, 1, 0, 6, 5, 3} {
			f.answer(places[i], text(i))
		}
		for i := range sizes {
			if got := f.client.Next().Text; got != text(i) {
				t.Fatalf("reply %d has %d bytes: %.10s", i, len(got), got)
			}
		}
	})
}

func TestCommandsOfEverySizeSurviveTheBuffers(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, f fixture) {
		var values []string
		var all strings.Builder
		for i, size := range []int{0, 1000, 17_000, resp.LargeBytes - 30, resp.LargeBytes, 3, 1 << 20, 70_000, 70_000, 9} {
			values = append(values, strings.Repeat(string(rune('a'+i)), size))
			all.WriteString(wire.Encode("ECHO", values[i]))
		}
		f.client.SendRaw(all.String())
		for i, value := range values {
			if got := f.client.Next().Text; got != value {
				t.Fatalf("reply %d has %d bytes: %.10s", i, len(got), got)
			}
		}
	})
}

func TestAReplyIsNotKeptForALaterOneThatNeverComes(t *testing.T) {
	f := connect(t, false)
	f.client.SendRaw(wire.Encode("ECHO", "first") + wire.Encode("LATER"))
	f.client.Want(`"first"`)
	f.answer(<-f.places, "second")
}

func TestACommandThatBlocksIsInNoBatch(t *testing.T) {
	f := connect(t, false)
	f.client.SendRaw(wire.Encode("LATER") + wire.Encode("BLOCK") + wire.Encode("LATER") + wire.Encode("LATER"))
	for _, want := range []bool{false, false, false, true} {
		place := <-f.places
		f.onLoop(func() {
			if follows := f.conn.slot(place).follows; follows != want {
				t.Errorf("command %d is in one batch with the last: %t", place, follows)
			}
		})
	}
}

func TestAPushPassesRepliesButNotAFence(t *testing.T) {
	f := connect(t, false)
	f.client.Send("LATER")
	first := <-f.places
	f.conn.Push([]byte("+early\r\n"))
	f.client.Send("FENCE")
	fence := <-f.places
	f.conn.Push([]byte("+late\r\n"))
	f.answer(fence, "fence")
	f.answer(first, "first")
	for _, want := range []string{"+early", `"first"`, `"fence"`, "+late"} {
		f.client.Want(want)
	}
}

func TestNoMoreCommandsStartThanTheWindowHolds(t *testing.T) {
	f := connect(t, false)
	f.client.SendRaw(strings.Repeat(wire.Encode("LATER"), 100))
	awaitRoom := func() {
		devtest.Eventually(t, func() (err error) {
			f.onLoop(func() {
				if !f.conn.awaited {
					err = errors.New("it does not wait for room")
				}
			})
			return err
		})
	}
	awaitRoom()
	if started := len(f.places); started != firstWindow+1 { // One reply has widened it.
		t.Errorf("%d commands were started", started)
	}
	for i := range 100 {
		f.answer(<-f.places, fmt.Sprint(i))
	}
	for i := range 100 {
		f.client.Want(fmt.Sprintf("%q", fmt.Sprint(i)))
	}
}

func TestAClientThatDoesNotReadIsNotReadAndLosesNothing(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, f fixture) {
		const count = 1000
		value := strings.Repeat("v", 32<<10)
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() {
			for range count {
				if _, err := f.raw.Write([]byte(wire.Encode("ECHO", value))); err != nil {
					t.Error(err)
					return
				}
			}
		})
		devtest.Eventually(t, func() (err error) {
			f.onLoop(func() {
				if !f.conn.awaited || f.conn.held < replyLimit/4*3 {
					err = fmt.Errorf("it reads on, with %d bytes held", f.conn.held)
				}
			})
			return err
		})
		for i := range count {
			if got := f.client.Next().Text; got != value {
				t.Fatalf("reply %d has %d bytes", i, len(got))
			}
		}
	})
}

func TestAClientThatStallsForTooLongIsClosed(t *testing.T) {
	f := connect(t, false)
	devtest.Eventually(t, func() (err error) {
		f.onLoop(func() {
			if f.conn.held < replyLimit/4*3 {
				f.conn.Push(resp.AppendBulk(nil, strings.Repeat("v", replyLimit/5)))
				err = errors.New("the socket still takes output")
			}
		})
		return err
	})
	f.client.Send("ECHO", "more")
	devtest.Eventually(t, func() error {
		f.onLoop(func() {
			if !f.conn.closed && f.conn.held < replyLimit/4*3 {
				f.conn.Push(resp.AppendBulk(nil, strings.Repeat("v", replyLimit/5)))
			}
			f.conn.stalled = time.Now().Add(-stallLimit)
			f.conn.Task.Wake()
		})
		if !f.conn.Ended() {
			return errors.Join(errors.New("it is open"), f.client.TryWrite(wire.Encode("ECHO", "more")))
		}
		return nil
	})
	if why := <-f.closed; why != UnreadReplies {
		t.Errorf("it closed for %s", why)
	}
}

func TestAClientThatHasStoppedSendingGetsItsReplies(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, f fixture) {
		f.client.Send("LATER")
		closer, _ := f.raw.(interface{ CloseWrite() error })
		devtest.Check(t, closer.CloseWrite())
		f.answer(<-f.places, "last")
		f.client.Want(`"last"`)
		f.client.WantClosed()
		if why := <-f.closed; why != ClosedByClient {
			t.Errorf("it closed for %s", why)
		}
	})
}

func TestADrainLetsALoneCommandFinish(t *testing.T) {
	f := connect(t, false)
	command := wire.Encode("ECHO", "whole")
	f.client.SendRaw(command[:10])
	f.server.Drain(0, 0)
	devtest.Eventually(t, func() error {
		if !f.conn.draining.Load() {
			return errors.New("it is not draining")
		}
		return nil
	})
	f.client.SendRaw(command[10:])
	f.client.Want(`"whole"`)
	f.client.WantClosed()
	if why := <-f.closed; why != Shutdown {
		t.Errorf("it closed for %s", why)
	}
}
