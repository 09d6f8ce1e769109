package client_test

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/client"
)

// What a peer can answer.
const (
	ok          = "+OK"
	null        = "_"
	unavailable = "-UNAVAILABLE the node cannot be reached; the command did not run and is safe to retry"
	overQuota   = "-THROTTLED the tenant is over its quota; the command did not run, so slow down"
	timeout     = "-TIMEOUT no reply came; a write may have run"
	hangUp      = "hang up"
	// stall leaves the command, and all later ones on its connection, unanswered.
	stall = "stall"
)

// peer is a scripted gateway. It forces a fault at an exact command, and runs on
// a test's own clock, so that times can be compared exactly.
type peer struct {
	t *testing.T

	mu      sync.Mutex
	answer  func(line string) string
	down    bool
	conns   []net.Conn
	heard   []string
	times   []time.Time
	reports []string
	// reportReply is the answer to reports that have fields.
	reportReply string
}

func withPeer(t *testing.T, options client.Options, test func(*testing.T, *peer, *client.Client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &peer{t: t, reportReply: ok}
		p.replies(ok)
		c, err := client.New(valkey.ClientOption{
			InitAddress: []string{"peer"}, DialCtxFn: p.dial, PipelineMultiplex: -1, DisableCache: true, ConnWriteTimeout: time.Minute,
		}, options)
		devtest.Check(t, err)
		defer time.Sleep(2 * time.Minute) // for valkey-go's timers
		defer c.Close()
		test(t, p, c)
	})
}

func (p *peer) dial(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	ours, theirs := net.Pipe()
	p.conns = append(p.conns, ours)
	go p.serve(wire.Over(p.t, ours))
	return theirs, nil
}

func (p *peer) serve(conn *wire.Conn) {
	defer func() { _ = conn.Close() }()
	for stalled := false; ; {
		request, err := conn.TryRead()
		if err != nil {
			return
		} else if stalled {
			continue
		}
		reply := p.reply(strings.Join(request.Texts(), " "))
		if stalled = reply == stall; reply == hangUp || !stalled && conn.TryWrite(reply+"\r\n") != nil {
			return
		}
	}
}

func (p *peer) reply(line string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fields, isReport := strings.CutPrefix(line, "LEASEHOLD REPORT "); isReport {
		p.reports = append(p.reports, fields)
		return p.reportReply
	}
	switch name, _, _ := strings.Cut(line, " "); name {
	case "HELLO":
		return "%2\r\n+proto\r\n:3\r\n+version\r\n+7.4.0"
	case "CLIENT", "PING", "LEASEHOLD":
		return ok
	}
	p.heard, p.times = append(p.heard, line), append(p.times, time.Now())
	return p.answer(line)
}

func (p *peer) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// answers sets how commands are answered, and forgets those heard so far.
func (p *peer) answers(answer func(line string) string) {
	p.locked(func() { p.answer, p.heard, p.times = answer, nil, nil })
}

// replies gives the next commands these replies, and all later ones the last.
func (p *peer) replies(replies ...string) {
	p.answers(func(string) string { return replies[min(len(p.heard), len(replies))-1] })
}

// setDown cuts all connections, and says whether new ones are refused.
func (p *peer) setDown(down bool) {
	p.locked(func() {
		p.down = down
		for _, conn := range p.conns {
			_ = conn.Close()
		}
	})
	synctest.Wait()
}

func (p *peer) commands() (heard []string) {
	p.locked(func() { heard = slices.Clone(p.heard) })
	return heard
}

func (p *peer) arrivals() (times []time.Time) {
	p.locked(func() { times = slices.Clone(p.times) })
	return times
}

func (p *peer) reported() (reports string) {
	synctest.Wait()
	p.locked(func() { reports = strings.Join(p.reports, "; ") })
	return reports
}
