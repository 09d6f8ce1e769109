package protocol

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
)

// memoryBound is the most by which one client may grow a gateway. Its replies are
// limited to 64 MiB; the rest is for buffers that double, garbage that is not yet
// collected, and the race detector, which multiplies all of that.
const memoryBound = 1536 << 20

// withOwnGateway returns the tenant behind a gateway that nothing has grown yet.
func (a *app) withOwnGateway(flags ...string) *app {
	a.Helper()
	gateway, err := a.stack.StartGateway(a.Context(), flags...)
	a.check(err)
	a.Cleanup(func() { a.check(gateway.Stop()) })
	return a.through(gateway)
}

// wantMemoryBounded checks how much the first gateway has grown after load.
func (a *app) wantMemoryBounded(load func()) {
	a.Helper()
	const resident = "process_resident_memory_bytes"
	before := a.metric(resident)
	load()
	grown := int(a.metric(resident) - before)
	if a.Logf("the gateway grew by %d MiB", grown>>20); before == 0 || grown > memoryBound {
		a.Fatalf("from %.0f bytes, the gateway grew by %d; the bound is %d", before, grown, memoryBound)
	}
}

func TestUnreadRepliesLeaveMemoryBounded(t *testing.T) {
	for protocol, mode := range map[int]snapshot.Mode{2: sharded, 3: single} {
		t.Run(string(mode), func(t *testing.T) {
			a := newApp(t, mode, protocol).withOwnGateway()
			deaf, other := a.connect(0), a.connect(0)
			value := strings.Repeat("x", 1<<20)
			other.Want("+OK", "SET", "large", value)
			where := a.locate("large")
			served := func() int { return devtest.Calls(t, "GET", where.node) }
			before := served()

			a.wantMemoryBounded(func() {
				// The gateway stops reading, so this write may never end.
				go func() { _ = deaf.TryWrite(strings.Repeat(pipeline("GET large"), 10_000)) }()
				last, still := 0, 0
				devtest.Eventually(t, func() error {
					other.Want(":1048576", "STRLEN", "large")
					if now := served() - before; now != last || now < 40 {
						last, still = now, 0
					}
					if still++; still < 30 {
						return fmt.Errorf("the node has served %d GETs and is not done", last)
					}
					return nil
				})
				if last > 200 {
					t.Fatalf("the gateway fetched %d MiB for a client that reads nothing", last)
				}
			})
			// It was held back and not dropped, so it can still catch up.
			for range 100 {
				if reply := deaf.Next(); reply.Text != value {
					t.Fatalf("got %.80s", reply)
				}
			}
		})
	}
}

func TestSlowSubscriberIsClosedAndOthersGetEverything(t *testing.T) {
	t.Parallel()
	narrow, err := devtest.SharedStack(t).StartGateway(t.Context(), "--max-reply-bytes", "1MiB")
	devtest.Check(t, err)
	t.Cleanup(func() { devtest.Check(t, narrow.Stop()) })

	everyWay(t, func(a *app) {
		publisher := a.connect(0)
		a = a.through(narrow)
		const closed = `leasehold_gateway_connections_closed_total{reason="unread_replies"}`
		before := int(a.metric(closed))
		slow, prompt := a.subscriber(0, "SUBSCRIBE", "news"), a.subscriber(0, "SUBSCRIBE", "news")
		message := func(i int) string { return strconv.Itoa(i) + strings.Repeat("x", 128<<10) }

		sent := 0
		for receivers := "2"; receivers == "2"; sent++ {
			if sent == 1000 {
				a.Fatal("the slow subscriber is still there after 125 MiB")
			}
			receivers = publisher.Do("PUBLISH", "news", message(sent)).Text
			if got := prompt.Next(); got.Items[2].Text != message(sent) {
				a.Fatalf("message %d is %.80s", sent, got)
			}
		}
		a.awaitCount("closed connections", before+1, func() int { return int(a.metric(closed)) })
		publisher.Want(":1", "PUBLISH", "news", "last")
		prompt.Want(a.push(`"message" "news" "last"`))

		// What the slow one did get has no gap.
		for i := range sent {
			got, err := slow.TryRead()
			if err != nil {
				return
			}
			if got.Items[2].Text != message(i) {
				a.Fatalf("message %d is %.80s", i, got)
			}
		}
		a.Fatal("the slow subscriber got every message, and was closed all the same")
	})
}
