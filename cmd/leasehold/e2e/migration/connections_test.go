package migration

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestConnectionsCarryOnAcrossASwitch(t *testing.T) {
	t.Parallel()
	stack := sharedPlatform(t)
	for _, c := range [][2]string{{"alpha", "beta"}, {"solo-1", "alpha beta"}, {"alpha beta", "solo-1"}} {
		t.Run(c[0]+" to "+c[1], func(t *testing.T) {
			const keys = 1500
			n := newTenant(t, stack, words(c[0])...)
			n.fill(keys)
			writer := n.signIn(1)
			loaded := writer.Do("SCRIPT", "LOAD", "return 'loaded'").Text
			writer.Want(`"evaluated"`, "EVAL", "return 'evaluated'", "0")
			evaluated := fmt.Sprintf("%x", sha1.Sum([]byte("return 'evaluated'")))
			writer.Want("+OK", "XGROUP", "CREATE", "jobs", "workers", "$", "MKSTREAM")

			// These begin before the migration does.
			subscriber := n.signIn(0)
			subscriber.Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")
			subscriber.Want(`*["psubscribe" "n*" :2]`, "PSUBSCRIBE", "n*")
			popper, reader, worker := n.signIn(0), n.signIn(0), n.signIn(0)
			popper.Send("BLPOP", "queue", "0")
			reader.Send("XREAD", "BLOCK", "60000", "STREAMS", "events", "$")
			worker.Send("XREADGROUP", "GROUP", "workers", "w", "BLOCK", "0", "STREAMS", "jobs", ">")
			awaitBlocked(t, n.signIn(0), 3)
			var published atomic.Int64
			publisher := n.signIn(1)
			stopPublishing := repeat(t, func(i int) error {
				n.pace(time.Millisecond)
				replies, err := succeed(publisher, []string{"PUBLISH", "news", strconv.Itoa(i)})
				if published.Add(1); err == nil && replies[0].Text != "2" {
					err = fmt.Errorf("message %d reached %s subscriptions", i, replies[0].Text)
				}
				return err
			})
			n.move(words(c[1])...)

			watcher, scanner, found := n.signIn(0), n.signIn(0), map[string]bool{}
			watcher.Want("+OK", "WATCH", key(0))
			cursor := scanOnce(scanner, scanOnce(scanner, "0", found), found)
			trackers := []*wire.Conn{n.signInWith(0, 3), n.signInWith(0, 3)}
			for i, tracker := range trackers {
				tracker.Want("+OK", words("CLIENT TRACKING ON NOLOOP")[:3+i]...)
				tracker.Want(strconv.Quote(key(1)), "GET", key(1))
			}

			n.step("switch")
			watcher.Want("+OK", "MULTI")
			watcher.Want("+QUEUED", "SET", key(0), "changed")
			watcher.Want("*nil", "EXEC")
			for _, tracker := range trackers {
				tracker.Want(`>["invalidate" nil]`)
			}
			scanAll(n.signIn(1), cursor, found)
			for i := range keys {
				if !found[key(i)] {
					t.Fatalf("the scan missed %s", key(i))
				}
			}

			n.step("rollback")
			n.step("switch")
			n.step("decommission")
			for gateway := range 2 {
				c := n.signIn(gateway)
				c.Want(`"loaded"`, "EVALSHA", loaded, "0")
				c.Want(`"evaluated"`, "EVALSHA", evaluated, "0")
			}
			writer.Want(":1", "RPUSH", "queue", "job")
			popper.Want(`*["queue" "job"]`)
			writer.Want(`"1-1"`, "XADD", "events", "1-1", "f", "v")
			reader.Want(`*[*["events" *[*["1-1" *["f" "v"]]]]]`)
			writer.Want(`"2-2"`, "XADD", "jobs", "2-2", "f", "v")
			worker.Want(`*[*["jobs" *[*["2-2" *["f" "v"]]]]]`)
			stopPublishing()
			for i := range published.Load() {
				subscriber.Want(fmt.Sprintf(`*["message" "news" "%d"]`, i))
				subscriber.Want(fmt.Sprintf(`*["pmessage" "n*" "news" "%d"]`, i))
			}

			// Tracking works on the new clusters too.
			tracker := n.signInWith(0, 3)
			tracker.Want("+OK", "CLIENT", "TRACKING", "ON")
			tracker.Want(strconv.Quote(key(2)), "GET", key(2))
			writer.Want("+OK", "SET", key(2), "new")
			tracker.Want(`>["invalidate"...`)
		})
	}
}

func awaitBlocked(t *testing.T, c *wire.Conn, count int) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if list := c.Do("CLIENT", "LIST").Text; strings.Count(list, "flags=b") != count {
			return fmt.Errorf("want %d blocked clients among:\n%s", count, list)
		}
		return nil
	})
}

func TestWhatIsUnderWayAtASwitchIsNeitherLostNorRepeated(t *testing.T) {
	t.Parallel()
	const keys = 500
	n := newTenant(t, sharedPlatform(t), "alpha")
	n.fill(keys)
	// Each of these holds a state on the nodes, or takes many steps.
	loader, counter, lister, producer, consumer, checker := n.signIn(0), n.signIn(1), n.signIn(0), n.signIn(0), n.signIn(1), n.signIn(1)
	var increments, loads int
	stops := []func(){
		repeat(t, func(i int) error {
			time.Sleep(5 * time.Millisecond)
			if i >= 900 { // a tenant can load only so many
				return nil
			}
			_, err := succeed(loader, []string{"SCRIPT", "LOAD", "return " + strconv.Itoa(i)})
			loads++
			return err
		}),
		repeat(t, func(int) error {
			n.pace(0)
			read, err := succeed(counter, words("WATCH count"), words("GET count"))
			if err != nil {
				return err
			}
			value, _ := strconv.Atoi(read[1].Text)
			replies, err := succeed(counter, words("MULTI"), []string{"SET", "count", strconv.Itoa(value + 1)}, words("EXEC"))
			if err == nil && !replies[2].Null {
				increments++
			}
			return err
		}),
		repeat(t, func(int) error {
			n.pace(0)
			replies, err := succeed(lister, words("KEYS key:*"), words("DBSIZE"), words("RANDOMKEY"))
			if size, _ := strconv.Atoi(replies[1].Text); err == nil && (len(replies[0].Items) != keys || size < keys || size > keys+2) {
				err = fmt.Errorf("KEYS gave %d keys and DBSIZE %d", len(replies[0].Items), size)
			}
			return err
		}),
		repeat(t, func(i int) error {
			if err := consumer.TryWrite(wire.Encode("BLPOP", "queue", "25")); err != nil {
				return err
			}
			time.Sleep(time.Millisecond)
			_, err := succeed(producer, []string{"RPUSH", "queue", strconv.Itoa(i)})
			if got, readErr := consumer.TryRead(); cmp.Or(err, readErr) == nil && got.String() != fmt.Sprintf(`*["queue" "%d"]`, i) {
				return fmt.Errorf("pop %d got %s", i, got)
			} else {
				return cmp.Or(err, readErr)
			}
		}),
	}
	n.move("beta")
	for range 4 {
		n.step("switch")
		n.step("rollback")
	}
	n.step("switch")
	for _, stop := range stops {
		stop()
	}
	checker.Want(strconv.Quote(strconv.Itoa(increments)), "GET", "count")
	for i := range loads {
		checker.Want(":"+strconv.Itoa(i), "EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte("return "+strconv.Itoa(i)))), "0")
	}
}

func TestABlockedCommandKeepsItsTimeoutAcrossASwitch(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	n.move("solo-2")
	node, c := n.stack.Cluster("solo-2").Primaries()[0], n.signIn(0)
	c.Send("BLPOP", "queue", "1000")
	awaitBlocked(t, n.signIn(0), 1)
	monitor := wire.Dial(t, node.Addr)
	admin := n.stack.Cluster("solo-2").Admin
	monitor.Want("+OK", "AUTH", admin.Name, admin.Password)
	monitor.Want("+OK", "MONITOR")
	n.step("switch")
	for {
		if _, rest, found := strings.Cut(monitor.Next().Text, `"BLPOP" "queue" "`); found {
			if left, err := strconv.ParseFloat(strings.TrimSuffix(rest, `"`), 64); err != nil || left >= 1000 || left < 900 {
				t.Errorf("it waits for another %s", rest)
			}
			return
		}
	}
}

func TestScansOfOneKeyMissNothingAcrossSwitches(t *testing.T) {
	t.Parallel()
	const elements = 3000
	n := newTenant(t, sharedPlatform(t), "solo-1")
	c := n.signIn(0)
	run(t, c, 3*elements, func(i int) []string {
		return [][]string{{"HSET", "HSCAN", key(i / 3), "v"}, {"SADD", "SSCAN", key(i / 3)}, {"ZADD", "ZSCAN", "1", key(i / 3)}}[i%3]
	})
	n.move("solo-2")
	for _, step := range words("switch rollback") {
		cursors, found := map[string]string{"HSCAN": "0", "SSCAN": "0", "ZSCAN": "0"}, map[string]bool{}
		advance := func(scan string) bool {
			reply := c.Do(scan, scan, cursors[scan], "COUNT", "250")
			for _, element := range reply.Items[1].Texts() {
				found[scan+element] = true
			}
			cursors[scan] = reply.Items[0].Text
			return cursors[scan] != "0"
		}
		for scan := range cursors {
			for range 5 {
				advance(scan)
			}
		}
		n.step(step)
		for scan := range cursors {
			for more := true; more; {
				more = advance(scan)
			}
			for i := range elements {
				if !found[scan+key(i)] {
					t.Fatalf("across the %s, %s missed %s", step, scan, key(i))
				}
			}
		}
	}
}

func TestSubscribersNearTheirLimitAllHearAfterASwitch(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: clusters("solo-1", "solo-2"), GatewayFlags: words("--max-dedicated-connections 20")})
	n := newTenant(t, stack, "solo-1")
	for range 15 {
		n.signIn(0).Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")
	}
	n.move("solo-2")
	c := n.signIn(0)
	c.Want("*nil", "BLPOP", "queue", "0.01")
	n.step("switch")
	c.Want(":15", "PUBLISH", "news", "moved")
}

func TestATenantThatIsEvictingSwitchesToFewerClusters(t *testing.T) {
	t.Parallel()
	n := createTenant(t, sharedPlatform(t), api.NewTenant{Clusters: words("alpha beta"), Quota: api.QuotaPatch{MemoryBytes: new(int64(2 * mib))}, Policy: api.PolicyPatch{Eviction: new(snapshot.EvictLRU)}})
	n.move("solo-1")
	c, value := n.signIn(0), strings.Repeat("v", 4000)
	stop := repeat(t, func(i int) error {
		_, err := succeed(c, []string{"SET", key(i), value})
		time.Sleep(time.Millisecond)
		return err
	})
	for range 4 {
		n.step("switch")
		n.step("rollback")
	}
	stop()
}
