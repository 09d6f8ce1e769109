package client_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/client"
)

func TestTheCapPacesCallsAndShedsThoseThatCannotWait(t *testing.T) {
	withPeer(t, client.Options{CommandsPerSecond: 100}, func(t *testing.T, p *peer, c *client.Client) {
		start := time.Now()
		for range 110 {
			wantError(t, do(t, c, "GET k"), nil)
		}
		devtest.Equal(t, "the time for a burst and 100 more", time.Since(start).Round(time.Millisecond), time.Second)
		for _, item := range c.GetMany(t.Context(), slices.Repeat([]string{"k"}, 1000)...) {
			wantError(t, item.Err, client.ErrThrottled)
		}
		for _, item := range c.GetMany(t.Context(), slices.Repeat([]string{"k"}, 100)...) {
			wantError(t, item.Err, nil)
		}
		devtest.Equal(t, "the time with two batches, of which one was shed", time.Since(start).Round(time.Millisecond), 2*time.Second)
		devtest.Equal(t, "sent", len(p.commands()), 210)
		devtest.Equal(t, "stats", c.Stats(), client.Stats{Requests: 1210, Shed: 1000})
	})
}

func TestTheWholeClientBacksOffWhileTheTenantIsThrottled(t *testing.T) {
	withPeer(t, client.Options{MaxAttempts: 1}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(overQuota)
		for i := range 10 {
			wantError(t, do(t, c, "GET "+strconv.Itoa(i)), client.ErrThrottled)
		}
		times := p.arrivals()
		first, last := times[1].Sub(times[0]), times[9].Sub(times[8])
		if first < 25*time.Millisecond || first > 76*time.Millisecond || last < 500*time.Millisecond || last > 1501*time.Millisecond {
			t.Errorf("the pauses grew from %s to %s", first, last)
		}
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		wantError(t, c.Do(hurried, build(c, "GET k")).Error(), client.ErrThrottled)
		devtest.Equal(t, "stats", c.Stats(), client.Stats{Requests: 11, Errors: 10, Shed: 1})

		time.Sleep(5 * time.Second)
		p.replies(overQuota, ok)
		start := time.Now()
		wantError(t, do(t, c, "GET k"), client.ErrThrottled)
		for range 100 {
			wantError(t, do(t, c, "GET k"), nil)
		}
		if took := time.Since(start); took > 76*time.Millisecond {
			t.Errorf("after a calm, one refusal cost %s", took)
		}
	})
}

func hotKey(key string, perSecond int) string {
	return fmt.Sprintf("-THROTTLED hot key %q is limited to %d operations a second; the command did not run", key[:min(len(key), 256)], perSecond)
}

// teach has the peer refuse each line once for a key.
func teach(t *testing.T, p *peer, c *client.Client, refusal string, lines ...string) {
	t.Helper()
	p.replies(refusal)
	for _, line := range lines {
		wantError(t, do(t, c, line), client.ErrThrottled)
	}
	devtest.Equal(t, "sent", len(p.commands()), len(lines))
	p.replies(ok)
}

func TestAHotKeyIsHeldToItsLimitUntilTheGatewayStopsNamingIt(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		teach(t, p, c, hotKey("hot", 10), "GET hot")
		offer := func() (admitted int) {
			for range 1050 {
				if time.Sleep(time.Millisecond); do(t, c, "GET hot") == nil {
					admitted++
				}
			}
			return admitted
		}
		devtest.Equal(t, "admitted in a second", offer(), 10)
		devtest.Equal(t, "sent", len(p.commands()), 10)
		time.Sleep(time.Second)
		devtest.Equal(t, "admitted once the limit has lapsed", offer(), 1050)
	})
}

func TestOnlyCommandsOnAHotKeyAreHeld(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		const hot = "\"h\xff\x00é%d"
		onHot := []string{"GET " + hot, "set " + hot + " v", "MGET a " + hot, "MSET a 1 " + hot + " 2", "EVAL s 2 a " + hot}
		teach(t, p, c, hotKey(hot, 0), onHot...)
		for _, line := range onHot {
			wantError(t, do(t, c, line), client.ErrThrottled)
		}
		for _, err := range doMulti(t, c, "MULTI", "SET a 1", "SET "+hot+" 2", "EXEC") {
			wantError(t, err, client.ErrThrottled)
		}
		devtest.Equal(t, "sent", len(p.commands()), 0)

		start := time.Now()
		for _, line := range []string{"GET a", "SET a " + hot, "MSET a " + hot, "EVAL s 1 a " + hot, "EVAL s 9 a", "PUBLISH " + hot + " x", "GET"} {
			wantError(t, do(t, c, line), nil)
		}
		items := c.GetMany(t.Context(), hot, "a")
		wantError(t, items[0].Err, client.ErrThrottled)
		wantError(t, items[1].Err, nil)
		devtest.Equal(t, "the wait of other keys", time.Since(start), 0)
	})
}

func TestKeysWithTheSameCutNameAreToldApart(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		long := strings.Repeat("k", 256)
		teach(t, p, c, hotKey(long, 0), "GET "+long+"a", "MGET "+long+"b "+long+"c")
		wantError(t, do(t, c, "GET "+long+"a"), client.ErrThrottled)
		for _, line := range []string{"GET " + long, "GET " + long + "b", "MGET " + long + "b", "MGET " + long + "c"} {
			wantError(t, do(t, c, line), nil)
		}
	})
}

func TestTheLeastUsedHotKeyIsForgottenToMakeRoom(t *testing.T) {
	withPeer(t, client.Options{}, func(t *testing.T, p *peer, c *client.Client) {
		for i := range 1025 {
			teach(t, p, c, hotKey(strconv.Itoa(i), 0), "GET "+strconv.Itoa(i))
		}
		wantError(t, do(t, c, "GET 0"), nil)
		wantError(t, do(t, c, "GET 1"), client.ErrThrottled)
	})
}
