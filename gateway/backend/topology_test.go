package backend

import (
	"testing"

	"example.com/leasehold/internal/engine"
)

func TestAViewIsBehindIfItGivesASlotToAnOlderClaim(t *testing.T) {
	owner := func(addr string, epoch int64) engine.Node {
		return engine.Node{ID: addr, Addr: addr, Epoch: epoch, Slots: []engine.SlotRange{{First: 0, Last: 99}}}
	}
	member := func(addr string) engine.Node { return engine.Node{ID: addr, Addr: addr} }
	known := NewTopology([]engine.Node{member("a"), owner("b", 5)})
	for name, c := range map[string]struct {
		nodes        []engine.Node
		source, down string
		behind       bool
	}{
		"the same owner":                   {[]engine.Node{member("a"), owner("b", 4)}, "a", "", false},
		"a newer claim":                    {[]engine.Node{owner("a", 6), member("b")}, "a", "", false},
		"an older claim":                   {[]engine.Node{owner("a", 4), member("b")}, "a", "", true},
		"an older claim, the owner down":   {[]engine.Node{owner("a", 4), member("b")}, "a", "b", true},
		"an older claim, by the owner":     {[]engine.Node{owner("a", 4), member("b")}, "b", "", false},
		"the owner unheard of":             {[]engine.Node{owner("a", 4)}, "a", "", true},
		"the owner down and forgotten":     {[]engine.Node{owner("a", 4)}, "a", "b", false},
		"no owner":                         {[]engine.Node{member("a"), member("b")}, "a", "", true},
		"no owner, and the known one down": {[]engine.Node{member("a"), member("b")}, "a", "b", false},
	} {
		if got := NewTopology(c.nodes).behind(known, c.source, func(addr string) bool { return addr == c.down }); got != c.behind {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
