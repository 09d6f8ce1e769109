package client_test

import (
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/client"
)

func TestEachCountIsReportedOnce(t *testing.T) {
	withPeer(t, client.Options{ReportEvery: time.Second}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(timeout, ok)
		wantError(t, do(t, c, "INCR k"), client.ErrOutcomeUnknown)
		wantError(t, do(t, c, "INCR k"), nil)
		time.Sleep(5 * time.Second)
		devtest.Equal(t, "reports", p.reported(), "requests 2 timeouts 1")

		p.locked(func() { p.reports, p.reportReply = nil, hangUp })
		wantError(t, do(t, c, "INCR k"), nil)
		time.Sleep(5500 * time.Millisecond)
		p.locked(func() { p.reportReply = ok })
		doMulti(t, c, "GET a", "GET b")
		c.Close()
		devtest.Equal(t, "a report whose reply was lost, and the last", p.reported(), "requests 1; requests 2")
	})
}

func TestFailuresAreReportedWhenTheGatewayIsBack(t *testing.T) {
	withPeer(t, client.Options{Timeout: time.Second, ReportEvery: 2 * time.Second, MaxAttempts: 1}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(stall)
		wantError(t, do(t, c, "GET k"), client.ErrOutcomeUnknown)
		time.Sleep(4 * time.Second)
		p.setDown(true)
		wantError(t, do(t, c, "GET k"), client.ErrUnavailable)
		time.Sleep(5 * time.Second)
		p.setDown(false)
		time.Sleep(5 * time.Second)
		devtest.Equal(t, "reports", p.reported(), "requests 2 timeouts 1 errors 1")
	})
}

func TestAServerThatTakesNoReportsIsSeldomAsked(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		p.locked(func() { p.reportReply = "-ERR unknown command 'LEASEHOLD'" })
		wantError(t, do(t, c, "GET k"), nil)
		time.Sleep(4 * time.Minute)
		devtest.Equal(t, "reports", p.reported(), "requests 1")
		p.locked(func() { p.reports, p.reportReply = nil, ok })
		time.Sleep(4 * time.Minute)
		devtest.Equal(t, "reports after an upgrade", p.reported(), "requests 1")
	})
}
