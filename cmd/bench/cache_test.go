package main

import (
	"slices"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestAMissIsFollowedByASetOfTheItem(t *testing.T) {
	ctx, bare, items := t.Context(), bareValkey(t, 0), newCatalog(18, 37)
	items.prefix, items.lifetime = "item:", func(int) time.Duration { return time.Hour }
	c, err := openCache(ctx, items, bare, bare)
	devtest.Check(t, err)
	devtest.Check(t, c.write([]int{1}))
	devtest.Check(t, c.read([]int{1, 2, 30}))
	devtest.Check(t, c.read([]int{2, 30, 4}))
	if got, want := c.takeCount(), (readCount{reads: 6, misses: 3}); got != want || c.reads != 0 {
		t.Errorf("got %+v, want %+v and a new count", got, want)
	}
	for command, want := range map[string]int64{"STRLEN": 37, "TTL": 3600} {
		if got, err := bare.nodes[0].Do(ctx, command, "item:0000000000030").AsInt64(); err != nil || got > want || got < want*9/10 {
			t.Errorf("%s: got %d and %v, want %d", command, got, err, want)
		}
	}
}

func TestACacheWithRoomHoldsThatMuchData(t *testing.T) {
	const room, itemBytes = 2 << 20, 2000
	c, _, err := startCacheWithRoom(t.Context(), devtest.Host(t), newCatalog(20, itemBytes-20), room)
	devtest.Check(t, err)
	for item := range 2 * room / itemBytes {
		devtest.Check(t, c.write([]int{item}))
	}
	keys, err := c.keys()
	devtest.Check(t, err)
	if held := keys * itemBytes; held > room || held < room*9/10 {
		t.Errorf("it holds %d bytes, want a little under %d", held, room)
	}
}

func TestAScanTakesItsShareOfTheReads(t *testing.T) {
	draw := withScan(func() int { return 7 }, 3, 100)
	var got []int
	for range 6 {
		got = append(got, draw())
	}
	if want := []int{7, 7, 100, 7, 7, 101}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
