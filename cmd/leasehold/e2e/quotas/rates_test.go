package quotas

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// opsQuota is low enough for any machine to offer ten times as much.
const opsQuota = 100

var brisk = api.PolicyPatch{TimeoutMS: new(int64(1000))}

// offer sends a command at a rate, whatever becomes of it, and counts those that run.
func offer(t *testing.T, c *wire.Conn, perSecond float64, ran *atomic.Int64, words ...string) {
	background(t, func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = c.Close() })
		go func() {
			began, sent := time.Now(), 0
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				due := int(time.Since(began).Seconds()*perSecond) - sent
				if sent += due; c.TryWrite(strings.Repeat(wire.Encode(words...), due)) != nil {
					return
				}
			}
		}()
		for {
			reply, err := c.TryRead()
			switch {
			case ctx.Err() != nil:
				return nil
			case err != nil:
				return err
			case reply.Kind != '-' || fails(reply, "TIMEOUT"): // a slow machine is not the quota's doing
				ran.Add(1)
			case !fails(reply, "THROTTLED") && !fails(reply, "UNAVAILABLE"):
				return fmt.Errorf("%q: %s", words, reply)
			}
		}
	})
}

// wantRate waits for a span of 2 s in which a count grows within 10% of a rate. A busy machine can
// spoil some spans, and a wrong rate spoils all. Package quota checks the same rates on a clock of its own.
func wantRate(t *testing.T, count *atomic.Int64, want float64) {
	t.Helper()
	time.Sleep(time.Second) // what was saved up is spent by then
	devtest.EventuallyWithin(t, time.Minute, func() error {
		began, before := time.Now(), count.Load()
		time.Sleep(2 * time.Second)
		got := float64(count.Load()-before) / time.Since(began).Seconds()
		if t.Logf("%.1f a second, of %.1f", got, want); math.Abs(got-want) > want/10 {
			return errors.New("no span was within 10%")
		}
		return nil
	})
}

// wantOps offers each gateway a multiple of the quota, and checks what runs in all.
func wantOps(t *testing.T, n *tenant, key string, multiples ...float64) {
	t.Helper()
	var ran atomic.Int64
	for gateway, multiple := range multiples {
		offer(t, n.signIn(t, gateway), multiple*opsQuota, &ran, "GET", key)
	}
	wantRate(t, &ran, opsQuota)
}

func TestRates(t *testing.T) {
	t.Parallel()
	stack := platform(t, 3)
	all := newCases(t)
	limited := func(t *testing.T, quota api.QuotaPatch) *tenant { return newTenant(t, stack, "alpha", quota, brisk) }

	for name, multiples := range map[string][]float64{
		"one gateway":             {10},
		"two gateways evenly":     {5, 5},
		"three gateways evenly":   {3.4, 3.3, 3.3},
		"all on one of two":       {10, 0},
		"all on one of three":     {10, 0, 0},
		"nearly all on one":       {10, 0.1, 0.1},
		"each under an even part": {0.3, 0.3, 9.4},
	} {
		all.run(name, func(t *testing.T) {
			wantOps(t, limited(t, api.QuotaPatch{OpsPerSecond: new(int64(opsQuota))}), "k", multiples...)
		})
	}

	all.run("a command costs one operation for each key", func(t *testing.T) {
		var ran atomic.Int64
		offer(t, limited(t, api.QuotaPatch{OpsPerSecond: new(int64(5 * opsQuota))}).signIn(t, 0), 5*opsQuota, &ran, "MGET", "a", "b", "c", "d", "e")
		wantRate(t, &ran, opsQuota)
	})

	all.run("a changed quota applies", func(t *testing.T) {
		n := limited(t, api.QuotaPatch{OpsPerSecond: new(int64(opsQuota))})
		var ran atomic.Int64
		offer(t, n.signIn(t, 0), 5*opsQuota, &ran, "GET", "k")
		offer(t, n.signIn(t, 1), 5*opsQuota, &ran, "GET", "k")
		for _, quota := range []int64{3 * opsQuota, opsQuota} {
			n.change(t, api.TenantPatch{Quota: api.QuotaPatch{OpsPerSecond: new(quota)}})
			wantRate(t, &ran, float64(quota))
		}
	})

	const size = 2000
	all.run("commands count as bytes", func(t *testing.T) {
		n := limited(t, api.QuotaPatch{BytesPerSecond: new(int64(opsQuota * size))})
		var ran atomic.Int64
		offer(t, n.signIn(t, 0), 2*opsQuota, &ran, "SET", "k", filler(size-35))
		offer(t, n.signIn(t, 1), 2*opsQuota, &ran, "SET", "k", filler(size-35))
		wantRate(t, &ran, opsQuota)
	})

	// A client that waits for each reply cannot run ahead of its debt.
	inTurn := func(t *testing.T, c *wire.Conn, ran *atomic.Int64, commands ...[]string) {
		background(t, func(ctx context.Context) error {
			for ctx.Err() == nil {
				replies, err := pipeline(c, commands)
				if err != nil {
					return err
				}
				for _, reply := range replies {
					if reply.Kind != '-' {
						ran.Add(1)
					}
				}
			}
			return nil
		})
	}
	all.run("replies count as bytes", func(t *testing.T) {
		n := limited(t, api.QuotaPatch{BytesPerSecond: new(int64(opsQuota * size))})
		n.signIn(t, 0).Want("+OK", "SET", "k", filler(size-29))
		var ran atomic.Int64
		get := []string{"GET", "k"}
		inTurn(t, n.signIn(t, 0), &ran, get, get, get, get)
		inTurn(t, n.signIn(t, 1), &ran, get, get, get, get)
		wantRate(t, &ran, opsQuota)
	})

	all.run("a short command before a long one costs no more for it", func(t *testing.T) {
		n := newTenant(t, stack, "alpha", api.QuotaPatch{OpsPerSecond: new(int64(4 * opsQuota))}, api.PolicyPatch{TimeoutMS: new(int64(8000))})
		var ran atomic.Int64
		for range 64 { // enough to offer the quota when a round trip takes 300 ms
			inTurn(t, n.signIn(t, 0), &ran, []string{"GET", "k"}, []string{"EXISTS", filler(200)})
		}
		wantRate(t, &ran, 4*opsQuota)
	})

	all.run("deliveries count as bytes", func(t *testing.T) {
		const subscribers = 3
		n := limited(t, api.QuotaPatch{BytesPerSecond: new(int64(opsQuota * size * (1 + subscribers)))})
		for range subscribers {
			c := n.signIn(t, 0)
			c.Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")
			offer(t, c, 0, new(atomic.Int64))
		}
		var ran atomic.Int64
		// One at a time, a round trip of over 10 ms would set the rate.
		inTurn(t, n.signIn(t, 0), &ran, series(8, func(int) []string { return []string{"PUBLISH", "news", filler(size - 37)} })...)
		wantRate(t, &ran, opsQuota)
	})

	all.run("refusals do not use up the bytes", func(t *testing.T) {
		const size = len("*2\r\n$4\r\nECHO\r\n$50\r\n\r\n$50\r\n\r\n") + 2*50
		var ran atomic.Int64
		offer(t, limited(t, api.QuotaPatch{BytesPerSecond: new(int64(opsQuota * size))}).signIn(t, 0), 10*opsQuota, &ran, "ECHO", filler(50))
		wantRate(t, &ran, opsQuota)
	})

	all.run("a client that waits for replies is paced without errors", func(t *testing.T) {
		c := newTenant(t, stack, "solo", api.QuotaPatch{OpsPerSecond: new(int64(opsQuota))}, api.PolicyPatch{}).signIn(t, 0)
		began := time.Now()
		for i := 1; i <= 3*opsQuota; i++ {
			c.Want(":"+strconv.Itoa(i), "INCR", "n")
		}
		if took := time.Since(began); took < 1900*time.Millisecond {
			t.Errorf("three seconds' worth, with one saved up, took only %v", took)
		}
	})

	// These pipelines are short enough to be read at once, and so share one deadline.
	const slow = 30
	all.run("what is throttled did not run", func(t *testing.T) {
		n := newTenant(t, stack, "solo", api.QuotaPatch{OpsPerSecond: new(int64(slow))}, api.PolicyPatch{TimeoutMS: new(int64(4000))})
		c := n.signIn(t, 0)
		replies, err := pipeline(c, series(6*slow, func(int) []string { return []string{"INCR", "n"} }))
		devtest.Check(t, err)
		ran := 0
		for _, reply := range replies {
			if !fails(reply, "THROTTLED") {
				if ran++; reply.String() != ":"+strconv.Itoa(ran) {
					t.Fatalf("got %s for increment %d", reply, ran)
				}
			}
		}
		if ran <= 2*slow || ran == len(replies) {
			t.Errorf("%d of %d ran; want the savings and two seconds' worth, and the rest throttled", ran, len(replies))
		}
		c.Want(`"`+strconv.Itoa(ran)+`"`, "GET", "n")
	})

	all.run("a transaction runs whole or not at all", func(t *testing.T) {
		c := newTenant(t, stack, "solo", api.QuotaPatch{OpsPerSecond: new(int64(slow))}, api.PolicyPatch{TimeoutMS: new(int64(4000))}).signIn(t, 0)
		const transactions = 50
		steps := [][]string{{"MULTI"}, {"INCR", "a"}, {"INCR", "b"}, {"EXEC"}}
		replies, err := pipeline(c, series(4*transactions, func(i int) []string { return steps[i%4] }))
		devtest.Check(t, err)
		ran := 0
		for rest := replies; len(rest) > 0; rest = rest[4:] {
			refused := fails(rest[1], "THROTTLED") || fails(rest[2], "THROTTLED")
			if !refused {
				ran++
			}
			if rest[0].String() != "+OK" || refused != fails(rest[3], "EXECABORT") || !refused && rest[3].String() != fmt.Sprintf("*[:%d :%d]", ran, ran) {
				t.Fatalf("after %d transactions: %v", ran, rest[:4])
			}
		}
		if ran == 0 || ran == transactions {
			t.Errorf("%d of %d ran; want some", ran, transactions)
		}
		devtest.Eventually(t, func() error { // the last MULTIs and EXECs left a debt
			if got, want := c.Do("MGET", "a", "b").String(), fmt.Sprintf(`*["%d" "%d"]`, ran, ran); got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		})
	})

	// The count is exact only while the ledger answers promptly, which the load above can prevent.
	all.wait()
	t.Run("connections", func(t *testing.T) { wantSeats(t, limited(t, api.QuotaPatch{Connections: new(int64(seats))}), 0, 1, 2) })
}

const seats = 12

// takeSeats signs in as many clients as the quota allows, and checks that it
// allows no more. A seat that is free can be another gateway's for a moment.
func takeSeats(t *testing.T, n *tenant, count int, gateways ...int) (seated []*wire.Conn) {
	t.Helper()
	for i := range count {
		devtest.Eventually(t, func() error {
			c, err := n.trySignIn(t, n.stack.Gateways[gateways[i%len(gateways)]])
			if err == nil {
				seated = append(seated, c)
			}
			return err
		})
	}
	for _, gateway := range gateways {
		c := wire.Dial(t, n.stack.Gateways[gateway].Addr)
		c.Want("-ERR max number of clients reached...", "AUTH", n.Credential.Username, n.Credential.Secret)
		c.WantClosed()
	}
	return seated
}

// wantSeats fills the connection quota, and moves some of it to the last gateway.
func wantSeats(t *testing.T, n *tenant, gateways ...int) {
	t.Helper()
	seated := takeSeats(t, n, seats, gateways...)
	for _, c := range seated[:5] {
		devtest.Check(t, c.Close())
	}
	takeSeats(t, n, 5, gateways[len(gateways)-1])
	for _, c := range seated[5:] {
		c.Want("+PONG", "PING")
	}
}

func TestClientThatWaitsForEachReplyIsOnlySlowedBesideItsTenantsPipelines(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, 1), "alpha", api.QuotaPatch{OpsPerSecond: new(int64(1000))}, brisk)
	patient := n.signIn(t, 0)
	for range 120 {
		c := n.signIn(t, 0)
		background(t, func(context.Context) (err error) {
			for t.Context().Err() == nil && err == nil { // so that all stop together
				_, err = pipeline(c, series(16, func(int) []string { return []string{"GET", "k"} }))
			}
			return err
		})
	}
	for range 15 {
		if reply := patient.Do("GET", "k"); fails(reply, "THROTTLED") {
			t.Fatal(reply)
		}
	}
}

// A gateway that is short of CPU sleeps for longer than it means to.
func TestTimeThatAStarvedGatewayLosesCountsAsHeldBack(t *testing.T) {
	t.Parallel()
	const rate = 10
	stack := platform(t, 1)
	c := newTenant(t, stack, "solo", api.QuotaPatch{OpsPerSecond: new(int64(rate))}, api.PolicyPatch{TimeoutMS: new(int64(4000))}).signIn(t, 0)
	gateway := stack.Gateways[0]
	background(t, func(ctx context.Context) (err error) {
		for ctx.Err() == nil && err == nil {
			err = gateway.Pause()
			time.Sleep(500 * time.Millisecond)
			err = errors.Join(err, gateway.Resume())
			time.Sleep(20 * time.Millisecond)
		}
		return err
	})
	replies, err := pipeline(c, series(8*rate, func(int) []string { return []string{"INCR", "n"} }))
	devtest.Check(t, err)
	if last := replies[len(replies)-1]; !fails(last, "THROTTLED") {
		t.Errorf("the last of eight seconds' worth got %s, though it may be held for only two", last)
	}
}
