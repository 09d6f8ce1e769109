package forwarding

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

// tagsIn returns a hash tag for each slot of a range, so that all of the load
// falls on slots that move.
func tagsIn(slots engine.SlotRange) []string {
	tags := make([]string, slots.Last-slots.First+1)
	for i, missing := 0, len(tags); missing > 0; i++ {
		if at := keyhash.Slot([]byte(strconv.Itoa(i))) - slots.First; at >= 0 && at < len(tags) && tags[at] == "" {
			tags[at] = "{" + strconv.Itoa(i) + "}"
			missing--
		}
	}
	return tags
}

// checkedLoad sends pipelines in which every reply is known, until ctx ends.
func checkedLoad(ctx context.Context, client *wire.Conn, name string, tags []string) (replies int, err error) {
	for round := 1; ctx.Err() == nil; round++ {
		var pipeline strings.Builder
		var wants []string
		add := func(want string, words ...string) {
			pipeline.WriteString(wire.Encode(words...))
			wants = append(wants, want)
		}
		n := strconv.Itoa(round)
		for i, tag := range tags {
			key, previous := tag+name, tags[max(i-1, 0)]+name
			add(":"+n, "INCR", key+"count")
			add("+OK", "MSET", key+"a", "old", key+"b", n)
			add("+OK", "SET", key+"a", n)
			add(fmt.Sprintf(`*["%s" "%s" "%s"]`, n, n, n), "MGET", key+"a", previous+"count", key+"b")
			add("+OK", "SET", key+"brief", n)
			add(`"`+n+`"`, "GETDEL", key+"brief")
			add("nil", "GET", key+"brief")
		}
		wide := []string{"MGET"} // no two keys share a slot, so each node's travel together
		for _, tag := range tags {
			wide = append(wide, tag+name+"a")
		}
		add("*["+strings.TrimSpace(strings.Repeat(`"`+n+`" `, len(tags)))+"]", wide...)
		if err := client.TryWrite(pipeline.String()); err != nil {
			return replies, err
		}
		for i, want := range wants {
			if got, err := client.TryRead(); err != nil || got.String() != want {
				return replies, fmt.Errorf("%s, round %d, command %d: got %s (%w), want %s", name, round, i, got, err, want)
			}
		}
		replies += len(wants)
	}
	return replies, nil
}

func TestReshardingUnderLoadGivesNoErrorAndNoWrongReply(t *testing.T) {
	t.Parallel()
	stack := alphaOnly(t, nil)
	alpha, tenant := stack.Cluster("alpha"), devtest.Tenant(t, stack, roomy("alpha"))
	slots := engine.SlotRange{First: 0, Last: 39}
	first, err := alpha.Owner(t.Context(), slots.First)
	devtest.Check(t, err)
	second, err := alpha.Owner(t.Context(), keyhash.Slots-1)
	devtest.Check(t, err)

	loading, stop := context.WithCancel(t.Context())
	defer stop()
	var clients errgroup.Group
	for i := range 4 {
		client := wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 2+i%2)
		clients.Go(func() error {
			replies, err := checkedLoad(loading, client, fmt.Sprint("client", i), tagsIn(slots))
			t.Logf("client %d checked %d replies", i, replies)
			return err
		})
	}
	defer func() {
		stop()
		devtest.Check(t, clients.Wait())
	}()

	devtest.Check(t, alpha.MoveSlots(t.Context(), slots, first, second))
	added, err := alpha.AddPrimary(t.Context())
	devtest.Check(t, err)
	devtest.Eventually(t, func() error { // tenantd gives a new node its users
		user := probe.Locate(t, stack, tenant.Name).Placement.Databases[0].ReadWrite
		return added.Do(t.Context(), "ACL", "DRYRUN", user.Name, "PING").Error()
	})
	devtest.Check(t, alpha.MoveSlots(t.Context(), slots, second, added))
	devtest.Check(t, alpha.MigrateSlots(t.Context(), slots, added, first))
	devtest.Check(t, alpha.MigrateSlots(t.Context(), slots, first, second))

	resent := probe.Metric(t, stack.Gateways[0], "leasehold_gateway_resent_total")
	if t.Logf("%.0f commands were redirected", resent); resent == 0 {
		t.Error("no command met a moving slot")
	}
}
