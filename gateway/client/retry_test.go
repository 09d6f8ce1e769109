package client_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/client"
)

func TestOnlyReadsAndCommandsThatDidNotRunAreSentAgain(t *testing.T) {
	for _, tc := range []struct {
		line, reply string
		sent        int
		want        error
	}{
		{"GET k", unavailable, 2, nil},
		{"GET k", overQuota, 2, nil},
		{"GET k", timeout, 2, nil},
		{"GET k", hangUp, 2, nil},
		{"GET k", null, 1, valkey.Nil},
		{"INCR k", unavailable, 2, nil},
		{"INCR k", overQuota, 2, nil},
		{"INCR k", timeout, 1, client.ErrOutcomeUnknown},
		{"INCR k", hangUp, 1, client.ErrOutcomeUnknown},
		{"INCR k", stall, 1, client.ErrOutcomeUnknown},
		{"DEL a b", "-TIMEOUT del ran for some of its keys only; another part got: " + unavailable[1:], 1, client.ErrOutcomeUnknown},
		{"BLPOP k 0", unavailable, 2, nil},
		{"BLPOP k 0", hangUp, 1, client.ErrOutcomeUnknown},
		{"eval s 0", unavailable, 1, client.ErrUnavailable},
		{"EVAL_RO s 0", unavailable, 2, nil},
	} {
		t.Run(tc.line+" "+strings.Fields(tc.reply)[0], func(t *testing.T) {
			withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
				p.replies(tc.reply, ok)
				wantError(t, do(t, c, tc.line), tc.want)
				devtest.Equal(t, "sent", strings.Join(p.commands(), ""), strings.Repeat(tc.line, tc.sent))
				devtest.Equal(t, "retries", c.Stats().Retries, int64(tc.sent-1))
			})
		})
	}
}

func TestOtherErrorsAreValkeyGosOwn(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		for _, reply := range []string{"-WRONGTYPE no", "-OOM full; the command did not run", "-THROTTLED by the application's script"} {
			p.replies(reply)
			if err, is := valkey.IsValkeyErr(do(t, c, "GET k")); !is || err.Error() != reply[1:] || len(p.commands()) != 1 {
				t.Errorf("%s: got %v after %q", reply, err, p.commands())
			}
		}
		p.replies(unavailable)
		if cause, is := errors.AsType[*valkey.ValkeyError](do(t, c, "GET k")); !is || cause.Error() != unavailable[1:] {
			t.Errorf("the cause is %v", cause)
		}
		devtest.Equal(t, "stats", c.Stats(), client.Stats{Requests: 4, Errors: 4, Retries: 2})
	})
}

func TestAWriteWaitsForAGatewayThatIsRestarting(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		p.setDown(true)
		wantError(t, do(t, c, "INCR k"), client.ErrUnavailable)
		time.AfterFunc(time.Millisecond, func() { p.locked(func() { p.down = false }) })
		wantError(t, do(t, c, "INCR k"), nil)
		devtest.Equal(t, "sent", len(p.commands()), 1)
	})
}

func TestRetriesStayWithinTheBudgetWhichRecovers(t *testing.T) {
	withPeer(t, client.Options{RetryPercent: 5}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(unavailable)
		for range 1000 {
			wantError(t, do(t, c, "GET k"), client.ErrUnavailable)
		}
		if sent := len(p.commands()); sent < 1050 || sent > 1060 {
			t.Errorf("1000 commands were sent %d times, want 5%% more and at most the 10 saved up", sent)
		}
		p.replies(ok)
		for range 1000 {
			wantError(t, do(t, c, "GET k"), nil)
		}
		p.replies(unavailable)
		for range 15 {
			wantError(t, do(t, c, "GET k"), client.ErrUnavailable)
		}
		devtest.Equal(t, "sent after a quiet time", len(p.commands()), 15+10)
	})
}

func TestRetriesAreJitteredAndLimitedInNumber(t *testing.T) {
	withPeer(t, client.Options{MaxAttempts: 2, RetryPercent: 100}, func(t *testing.T, p *peer, c *client.Client) {
		pauses := make(map[time.Duration]bool)
		for range 20 {
			p.replies(unavailable)
			wantError(t, do(t, c, "GET k"), client.ErrUnavailable)
			times := p.arrivals()
			if len(times) != 2 || times[1].Sub(times[0]) < 10*time.Millisecond {
				t.Fatalf("sent at %v", times)
			}
			pauses[times[1].Sub(times[0])] = true
		}
		if len(pauses) < 15 {
			t.Errorf("the pauses were %v", pauses)
		}
	})
}

func TestAPipelineIsRetriedInPartOnlyIfItOnlyReads(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies("+1", timeout, null, "-WRONGTYPE no", "+2")
		items := c.GetMany(t.Context(), "a", "b", "c", "d")
		devtest.Equal(t, "sent", strings.Join(p.commands(), ", "), "GET a, GET b, GET c, GET d, GET b")
		devtest.Equal(t, "found", [3]client.Item(items), [3]client.Item{{Key: "a", Value: "1", Found: true}, {Key: "b", Value: "2", Found: true}, {Key: "c"}})
		if d := items[3]; d.Found || d.Err == nil || d.Value != "" {
			t.Errorf("a key of another type is %+v", d)
		}
		devtest.Equal(t, "items for no keys", len(c.GetMany(t.Context())), 0)

		p.replies(unavailable, ok)
		errs := doMulti(t, c, "GET k", "SET k 2")
		wantError(t, errs[0], client.ErrUnavailable)
		wantError(t, errs[1], nil)
		devtest.Equal(t, "sent", len(p.commands()), 2)
	})
}
