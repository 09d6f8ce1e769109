package keyhash_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/keyhash"
)

func TestTag(t *testing.T) {
	for key, want := range map[string]string{
		"": "", "plain": "plain", "{a}": "a", "x{a}y{b}": "a", "{{a}}": "{a", "}{a}": "a",
		"{}": "{}", "{}{a}": "{}{a}", "{a": "{a", "a}{": "a}{",
	} {
		if got := keyhash.Tag([]byte(key)); string(got) != want {
			t.Errorf("%q: got %q, want %q", key, got, want)
		}
	}
}

func TestSlotsAreTheEngines(t *testing.T) {
	ctx := t.Context()
	node := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 1}).Nodes()[0]
	keys := rapid.SliceOf(rapid.OneOf(rapid.Byte(), rapid.SampledFrom([]byte("{}a"))))
	rapid.Check(t, func(t *rapid.T) {
		for _, key := range rapid.SliceOfN(keys, 20, 20).Draw(t, "keys") {
			want, err := node.Do(ctx, "CLUSTER", "KEYSLOT", string(key)).AsInt64()
			if got := keyhash.Slot(keyhash.Tag(key)); err != nil || int64(got) != want {
				t.Fatalf("%q: got slot %d, want %d (error %v)", key, got, want, err)
			}
		}
	})
}

// Each value is the low 12 bits of XXH64 with seed 0. If this fails, fix the
// code: stored keys would be looked for on the wrong cluster.
func TestPartitionsNeverChange(t *testing.T) {
	for tag, want := range map[string]int{
		"":             0x999,
		"a":            0xe5b,
		"abc":          0x999,
		"asdf":         0x71e,
		"user:1000":    0xa,
		"\x00\xff\r\n": 0x5e9,
		"Call me Ishmael. Some years ago--never mind how long precisely-": 0xd96,
	} {
		if got := keyhash.Partition([]byte(tag)); got != want {
			t.Errorf("%q: got partition %#x, want %#x", tag, got, want)
		}
	}
}

func TestAShareOfThePartitionsFillsAllSlotsEvenly(t *testing.T) {
	const keys, shares, nodes = 400_000, 4, 8
	var counts [shares][nodes]int
	for i := range keys {
		tag := fmt.Appendf(nil, "key:%d", i)
		counts[keyhash.Partition(tag)*shares/keyhash.Partitions][keyhash.Slot(tag)*nodes/keyhash.Slots]++
	}
	const even = keys / shares / nodes
	for share, onNodes := range counts {
		for node, count := range onNodes {
			if count < even*95/100 || count > even*105/100 {
				t.Errorf("node %d of share %d has %d keys, and an even part is %d", node, share, count, even)
			}
		}
	}
}

func TestHashingAllocatesNothing(t *testing.T) {
	key, sum := []byte("cart:{user:1000}:items"), 0
	if allocations := testing.AllocsPerRun(100, func() {
		tag := keyhash.Tag(key)
		sum += keyhash.Partition(tag) + keyhash.Slot(tag)
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
