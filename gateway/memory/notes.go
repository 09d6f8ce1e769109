package memory

import (
	"time"

	"example.com/leasehold/gateway/ledger"
)

// notes are what one reading leaves for the next, on whichever gateway.
type notes struct {
	Nodes []*nodeNotes `json:"nodes"`
	Big   []bigKey     `json:"big"`
	// Unread are suspects whose node has yet to answer, the oldest first.
	Unread [][]byte `json:"unread,omitempty"`
	// Spread follows the spread of sizes, upwards at once and downwards slowly,
	// so that a rare size is still sampled for when it has not come up lately.
	Spread float64   `json:"spread"`
	Census time.Time `json:"census"`
}

func (n *notes) suspect(names []string) {
	known := make(map[string]bool, len(n.Unread)+len(names))
	for _, name := range n.Unread {
		known[string(name)] = true
	}
	for _, name := range names {
		if !known[name] {
			known[name], n.Unread = true, append(n.Unread, []byte(name))
		}
	}
}

// worthNaming returns the largest keys and the oldest suspects, which together are too
// few to bring on a round or a reading.
func (n *notes) worthNaming() (names []string) {
	const each = ledger.MaxSuspects / 5
	for _, key := range n.Big[:min(len(n.Big), each)] {
		names = append(names, string(key.Name))
	}
	for _, name := range n.Unread[:min(len(n.Unread), each)] {
		names = append(names, string(name))
	}
	return names
}

// nodeNotes stand for a node while it does not answer.
type nodeNotes struct {
	Node
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
	// Sweep and Census are the cursors of eviction and of the search for big keys.
	Sweep  string `json:"sweep,omitempty"`
	Census string `json:"census,omitempty"`
}

type bigKey struct {
	Node  Node   `json:"node"`
	Name  []byte `json:"name"`
	Bytes int64  `json:"bytes"`
}
