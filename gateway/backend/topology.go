package backend

import (
	"context"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

// Topology is one view of a cluster. It never changes; a new view is a new value.
type Topology struct {
	// Primaries are the nodes that own slots, in order of address.
	Primaries []string
	// epochs has the epoch of each primary's claim to its slots.
	epochs []int64
	// replicas has each primary's that are not known to have failed, in order.
	replicas [][]string
	// members are all the nodes, in order of address.
	members     []string
	firstSerial uint64
	// owners holds, for each slot, 1 more than its owner's index in Primaries,
	// or 0 where it has none.
	owners [keyhash.Slots]uint16
	// groupOwners has the same for each group of slots that has one owner, and otherwise 0. Unlike
	// owners, it is small enough to stay in the processor's cache.
	groupOwners [keyhash.Slots / groupSlots]uint16

	current context.Context // ends when a newer view replaces this one
	outdate context.CancelFunc
}

const groupSlots = 128

// NewTopology returns the view that a list of nodes gives.
func NewTopology(nodes []engine.Node) *Topology {
	t := new(Topology)
	t.current, t.outdate = context.WithCancel(context.Background())
	for _, node := range nodes {
		t.members = append(t.members, node.Addr)
		if len(node.Slots) > 0 {
			t.Primaries = append(t.Primaries, node.Addr)
		}
	}
	slices.Sort(t.members)
	t.firstSerial = xxhash.Sum64String(strings.Join(t.members, " "))
	slices.Sort(t.Primaries)
	t.Primaries = slices.Compact(t.Primaries)
	t.epochs, t.replicas = make([]int64, len(t.Primaries)), make([][]string, len(t.Primaries))
	following := make(map[string][]string)
	for _, node := range nodes {
		if node.Follows != "" && !node.Failed {
			following[node.Follows] = append(following[node.Follows], node.Addr)
		}
	}
	for _, node := range nodes {
		index, _ := slices.BinarySearch(t.Primaries, node.Addr)
		for _, slots := range node.Slots {
			slices.Sort(following[node.ID])
			t.epochs[index], t.replicas[index] = node.Epoch, following[node.ID]
			for slot := slots.First; slot <= slots.Last; slot++ {
				t.owners[slot] = uint16(index + 1)
			}
		}
	}
	for i := range t.groupOwners {
		if group := t.owners[i*groupSlots:][:groupSlots]; slices.Min(group) == slices.Max(group) {
			t.groupOwners[i] = group[0]
		}
	}
	return t
}

// Owner returns the primary that serves a slot, or "" where none is known. A
// standalone primary serves them all.
func (t *Topology) Owner(slot int) string {
	index := t.OwnerIndex(slot)
	if index < 0 {
		return ""
	}
	return t.Primaries[index]
}

// OwnerIndex returns the index of a slot's Owner among Primaries, or -1.
func (t *Topology) OwnerIndex(slot int) int {
	owner := t.groupOwners[slot/groupSlots]
	if owner == 0 {
		owner = t.owners[slot]
	}
	return int(owner) - 1
}

// Replicas returns those of a slot's owner, which must be known.
func (t *Topology) Replicas(slot int) []string { return t.replicas[t.OwnerIndex(slot)] }

// ReplicasOf returns those of a primary, and false for any other node.
func (t *Topology) ReplicasOf(addr string) (replicas []string, isPrimary bool) {
	index, isPrimary := slices.BinarySearch(t.Primaries, addr)
	if !isPrimary {
		return nil, false
	}
	return t.replicas[index], true
}

// Serial returns a number for a listed node. Views with the same members agree on
// it, and number those members consecutively. Otherwise it is arbitrary.
func (t *Topology) Serial(addr string) uint64 {
	index, _ := slices.BinarySearch(t.members, addr)
	return t.firstSerial + uint64(index)
}

// FirstSlot returns the lowest that a primary owns, or 0.
func (t *Topology) FirstSlot(addr string) int {
	return max(0, slices.Index(t.owners[:], uint16(1+slices.Index(t.Primaries, addr))))
}

// Complete reports whether every slot has an owner.
func (t *Topology) Complete() bool { return !slices.Contains(t.owners[:], 0) }

// Lists reports whether addr is one of the cluster's nodes. No other address is
// ever dialled, whatever a redirect says.
func (t *Topology) Lists(addr string) bool {
	_, found := slices.BinarySearch(t.members, addr)
	return found
}

// Outdated is closed when a newer view has replaced this one.
func (t *Topology) Outdated() <-chan struct{} { return t.current.Done() }

// behind reports whether this view, which came from source, is out of date: it takes a slot from its known owner on the
// strength of an older epoch, as the view of a primary that was cut off and replaced would. An operator can make such a
// change too. So the view is accepted if it comes from that owner itself, or if the owner is down and either the slot
// is unassigned or the owner is no longer a member.
func (t *Topology) behind(known *Topology, source string, down func(addr string) bool) (behind bool) {
	for slot, was := range known.owners {
		if was == 0 || t.Owner(slot) == known.Owner(slot) {
			continue
		}
		switch owner, now := known.Owner(slot), t.owners[slot]; {
		case owner == source:
			return false
		case now == 0 || t.epochs[now-1] < known.epochs[was-1]:
			behind = behind || t.Lists(owner) && now != 0 || !down(owner)
		}
	}
	return behind
}

func (t *Topology) equal(other *Topology) bool {
	return t.owners == other.owners && slices.Equal(t.Primaries, other.Primaries) && slices.Equal(t.members, other.members) &&
		slices.EqualFunc(t.replicas, other.replicas, slices.Equal)
}
