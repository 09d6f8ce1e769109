package quotas

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

var (
	ownerPolicy  = api.PolicyPatch{Eviction: new(snapshot.EvictNone), TimeoutMS: new(int64(usualTimeout))}
	mediumValues = shape{value: filler(30_000), bytes: 32*kib + 72}
)

func TestMemoryComesBackAfterASlotMoveHasLostTheNodesBids(t *testing.T) {
	t.Parallel()
	stack := lendingPlatform(t, "alpha")
	owner, cluster := newTenant(t, stack, "alpha", api.QuotaPatch{MemoryBytes: new(int64(44 * mib))}, ownerPolicy), stack.Clusters[0]
	fillByBorrowing(t, stack, "alpha", smallValues)
	from, err := cluster.Owner(t.Context(), 0)
	devtest.Check(t, err)
	to, err := cluster.Owner(t.Context(), 16383)
	devtest.Check(t, err)
	devtest.Check(t, cluster.MoveSlots(t.Context(), engine.SlotRange{}, from, to))
	// The gateways learn of the move from a key of that slot.
	for gateway := range stack.Gateways {
		owner.signIn(t, gateway).Want("nil", "GET", strconv.Itoa(keyhash.NumberInSlot(0)))
	}
	owner.writeWholeQuota(t, mediumValues, 0, 1)
	wantBelowMaxmemory(t, cluster.Primaries()...)
}

func TestAnOwnerWaitsForADeletedBorrowersKeysToBeWiped(t *testing.T) {
	t.Parallel()
	stack := lendingPlatform(t, "solo")
	owner, borrower := newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(27 * mib))}, ownerPolicy), newBorrower(t, stack, "solo", api.PolicyPatch{})
	fill, _ := smallValues.upTo(lendingNode, "")
	borrower.flood(t, fill, 0)
	c := borrower.signIn(t, 0)
	defer background(t, func(context.Context) error {
		_, err := stack.API.DeleteTenant(t.Context(), borrower.Name)
		return err
	})()
	c.WantClosed()
	owner.writeWholeQuota(t, mediumValues, 0, 1)
	wantBelowMaxmemory(t, stack.Clusters[0].Primaries()...)
}

func TestLargeWritesAndScriptsOfSeveralOwnersShareTheRoomOnANode(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"writes":  {"SETRANGE", "k", strconv.Itoa(3 * mib), "x"},
		"scripts": {"EVAL", "for i = 1, 24 do redis.call('set', 'k' .. i, string.rep('x', 130000)) end", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			stack := devtest.Stack(t, devstack.StackOptions{Gateways: 4, Clusters: []devstack.ClusterOptions{
				{Name: "solo", Kind: snapshot.KindStandalone, MaxMemory: lendingNode, Settings: patient},
			}})
			var owners []*wire.Conn
			for gateway := range stack.Gateways {
				owners = append(owners, newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(6 * mib))}, noEviction).signIn(t, gateway))
			}
			fillByBorrowing(t, stack, "solo", smallValues)
			var all errgroup.Group
			for _, c := range owners {
				all.Go(func() error {
					// A script shows how much it stores only by running, so its first runs may be stopped.
					for attempt := 1; ; attempt++ {
						replies, err := pipeline(c, [][]string{command})
						if err != nil || replies[0].Kind != '-' {
							return err
						}
						if attempt == 10 || !strings.HasPrefix(replies[0].Text, "OOM the script would store more") {
							return fmt.Errorf("attempt %d got %s", attempt, replies[0])
						}
					}
				})
			}
			devtest.Check(t, all.Wait())
			wantBelowMaxmemory(t, stack.Clusters[0].Primaries()...)
		})
	}
}

func TestABorrowersHugeSetNeitherFillsTheNodeNorCostsItsOtherKeys(t *testing.T) {
	t.Parallel()
	stack := lendingPlatform(t, "solo")
	newTenant(t, stack, "solo", api.QuotaPatch{MemoryBytes: new(int64(9 * mib))}, ownerPolicy).writeWholeQuota(t, mediumValues, 0)
	n := newBorrower(t, stack, "solo", api.PolicyPatch{})
	fill, keys := smallValues.upTo(mib, "")
	n.flood(t, fill, 0)
	// The set's table would double, to more than the node has room for, at 917,505 members.
	_, err := load{steps: 1000, depth: 1, step: func(i int) [][]string {
		words := []string{"SADD", "seen"}
		for j := range 1000 {
			words = append(words, fmt.Sprintf("u%07d", i*1000+j))
		}
		return [][]string{words}
	}}.send(n.signIn(t, 0))
	devtest.Check(t, err)
	n.signIn(t, 0).Want(":"+strconv.Itoa(keys+1), "DBSIZE")
	wantBelowMaxmemory(t, stack.Clusters[0].Primaries()...)
}

func TestNothingLeavesABorrowedKeyForOneWithoutAnExpiryBeyondTheQuota(t *testing.T) {
	t.Parallel()
	stack := platform(t, 1)
	const items = 150
	for name, command := range map[string][]string{
		"LMOVE":            {"LMOVE", "list", "lasting", "LEFT", "RIGHT"},
		"a script's LMOVE": {"EVAL", "for i = 1, 10 do redis.call('lmove', 'list', 'lasting', 'left', 'right') end", "0"},
		"SORT":             {"SORT", "list", "BY", "nosort", "STORE", "lasting"},
		"a script's SORT":  {"EVAL", "return redis.call('sort', 'list', 'by', 'nosort', 'store', 'lasting')", "0"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newBorrower(t, stack, "solo", api.PolicyPatch{Eviction: new(snapshot.EvictVolatileLRU)})
			c := n.signIn(t, 0)
			mustRun(t, c, slices.Repeat([][]string{{"RPUSH", "list", filler(100 * kib)}, {"EXPIRE", "list", "3600"}}, items))
			c.Want(":"+strconv.Itoa(items), "LLEN", "list")
			_, err := pipeline(c, slices.Repeat([][]string{command}, items))
			devtest.Check(t, err)
			if moved, _ := strconv.Atoi(c.Do("LLEN", "lasting").Text); moved*100*kib > borrowerQuota*13/10 {
				t.Errorf("%d items of 100 KiB are in a key that cannot be evicted", moved)
			}
		})
	}
}
