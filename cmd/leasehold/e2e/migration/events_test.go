package migration

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestNoEventIsLostAndCopyingHasNone(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta", "solo-1", "solo-2")
	for _, c := range [][2]string{{"solo-1", "solo-2"}, {"alpha", "alpha beta"}, {"alpha beta", "solo-1"}} {
		t.Run(c[0]+" to "+c[1], func(t *testing.T) {
			n := createTenant(t, stack, api.NewTenant{Clusters: words(c[0]), Policy: api.PolicyPatch{NotifyKeyspaceEvents: new("Egx")}})
			n.fill(300)
			writer, listener := n.signIn(0), n.signIn(1)
			writer.Want("+OK", "SELECT", "2")
			listener.Want(`*["psubscribe"...`, "PSUBSCRIBE", "__key*")

			// owed counts the events that are due, less those that have come.
			var mu sync.Mutex
			owed := make(map[string]int)
			count := func(channel, key string, by int) {
				mu.Lock()
				defer mu.Unlock()
				owed[channel+" "+key] += by
			}
			var listening sync.WaitGroup
			listening.Go(func() {
				for message, err := listener.TryRead(); err == nil; message, err = listener.TryRead() {
					count(message.Items[2].Text, message.Items[3].Text, -1)
				}
			})
			defer func() { _ = listener.Close(); listening.Wait() }()
			stop := repeat(t, func(i int) error {
				n.pace(time.Millisecond)
				brief, deleted := "brief"+strconv.Itoa(i), "deleted"+strconv.Itoa(i)
				for _, event := range [][2]string{{"expire", brief}, {"expired", brief}, {"del", deleted}} {
					count("__keyevent@2__:"+event[0], event[1], 1)
				}
				_, err := succeed(writer, words("SET "+brief+" v PX 300"), words("SET "+deleted+" v"), words("DEL "+deleted))
				return err
			})
			n.move(words(c[1])...)
			for _, step := range words("switch rollback switch decommission") {
				n.step(step)
			}
			stop()
			devtest.Eventually(t, func() error {
				mu.Lock()
				defer mu.Unlock()
				// An expiry in the moment of a switch can come twice.
				maps.DeleteFunc(owed, func(_ string, left int) bool { return left == 0 })
				wrong := func(event string) bool { return owed[event] != -1 || !strings.Contains(event, ":expired ") }
				if len(owed) > 50 || slices.ContainsFunc(slices.Collect(maps.Keys(owed)), wrong) {
					return fmt.Errorf("these events are missing, or with a minus have come too often: %.1000s", fmt.Sprint(owed))
				}
				return nil
			})
		})
	}
}

func TestAKeyThatExpiresBeforeASwitchAndAgainAfterItHasBothEvents(t *testing.T) {
	t.Parallel()
	n := createTenant(t, platform(t, "solo-1", "solo-2"), api.NewTenant{Clusters: words("solo-1"), Policy: api.PolicyPatch{NotifyKeyspaceEvents: new("Ex")}})
	c, listener := n.signIn(0), n.signIn(1)
	listener.Want(`*["subscribe"...`, "SUBSCRIBE", "__keyevent@0__:expired")
	n.move("solo-2")
	for _, step := range words("switch rollback cancel") {
		c.Want("+OK", "SET", "lock", "v", "PX", "1")
		listener.Want(`*["message" "__keyevent@0__:expired" "lock"]`)
		n.step(step)
	}
}

func TestADatabaseThatIsFirstUsedDuringAMigrationMovesToo(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	c := n.signIn(0)
	use := func(database string) {
		c.Want("+OK", "SELECT", database)
		c.Want("+OK", "SET", "k", database)
	}
	n.move("alpha")
	use("1")
	n.stepOnceAllowed("switch")
	use("2")
	n.stepOnceAllowed("rollback")
	for _, database := range words("1 2") {
		c.Want("+OK", "SELECT", database)
		c.Want(strconv.Quote(database), "GET", "k")
	}
}
