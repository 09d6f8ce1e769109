package keyspace

import (
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
)

// A sharded tenant's cursor holds, from its lowest bits up:
//
//	slot     where the scan has got to, which also names the node
//	cluster  an index into the placement
//	node     a hash of the node that gave the position, which means nothing on another
//	position within the slot, as that node counts
//
// The position is last so that cursors stay below 2^53, for clients that read
// them as floating point. A cluster-mode node's own cursor is its position above
// the same slot bits.
const (
	slotBits    = 14
	clusterBits = 6
	nodeBits    = 8

	// maxNodesPerScan bounds the nodes that one call visits to fill its COUNT.
	maxNodesPerScan = 16
	defaultCount    = 10
)

type cursor struct {
	slot, cluster  int
	node, position uint64
}

func decodeCursor(n uint64) cursor {
	return cursor{
		slot:     int(n % (1 << slotBits)),
		cluster:  int(n >> slotBits % (1 << clusterBits)),
		node:     n >> (slotBits + clusterBits) % (1 << nodeBits),
		position: n >> (slotBits + clusterBits + nodeBits),
	}
}

func (c cursor) encode() uint64 {
	return ((c.position<<nodeBits|c.node)<<clusterBits|uint64(c.cluster))<<slotBits | uint64(c.slot)
}

// Scan returns the reply to SCAN for a sharded tenant. It keeps no state, so the
// next call can go to any gateway.
func Scan(line *route.Line, args [][]byte) []byte {
	n, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return resp.Errorf("ERR invalid cursor")
	}
	if n == 0 {
		recheck(line)
	}
	at, clusters := decodeCursor(n), len(line.Map().Clusters)
	var found [][]byte
	for range maxNodesPerScan {
		if at.cluster >= clusters || len(found) >= wanted(args) {
			break
		}
		keys, runEnded, failed := at.advance(line, args)
		if failed != nil {
			return failed
		}
		if found = append(found, keys...); !runEnded {
			break
		}
	}
	if at.cluster >= clusters {
		at = cursor{}
	}
	reply := resp.AppendBulk(resp.AppendArray(nil, 2), strconv.FormatUint(at.encode(), 10))
	return resp.AppendCommand(reply, found...)
}

// wanted returns the COUNT of a SCAN. The node reports one that is wrong.
func wanted(args [][]byte) int {
	count := int64(defaultCount)
	for i := 2; i+1 < len(args); i += 2 {
		if command.Is(args[i], "count") {
			count, _ = resp.ParseInt(args[i+1])
		}
	}
	return int(max(count, 1))
}

// advance scans one page of the run of consecutive slots that c is in, and
// reports whether that was the run's last.
func (c *cursor) advance(line *route.Line, args [][]byte) (keys [][]byte, runEnded bool, failed []byte) {
	m := line.Map()
	view := m.Clusters[c.cluster].Topology()
	node, first, last := view.Owner(c.slot), c.slot, view.RunEnd(c.slot)
	if node == "" {
		return nil, false, route.Unmapped()
	}
	if hash := xxhash.Sum64String(node) % (1 << nodeBits); hash != c.node {
		c.node, c.position = hash, 0
	}
	args = slices.Clone(args)
	args[1] = strconv.AppendUint(nil, c.position<<slotBits|uint64(c.slot), 10)
	reply := line.Do(route.Call{Wire: resp.AppendCommand(nil, args...), To: route.Target{Cluster: c.cluster, Node: node}})[0]
	text, keys, ok := page(reply)
	next, err := strconv.ParseUint(text, 10, 64)
	if !ok || err != nil {
		return nil, false, reply
	}
	// The node goes on into later runs that it owns, which have their own turn.
	keys = slices.DeleteFunc(keys, func(key []byte) bool {
		slot := keyhash.Slot(keyhash.Tag(key))
		return slot < first || slot > last || !reachable(m, c.cluster, key)
	})
	c.slot, c.position = int(next%keyhash.Slots), next>>slotBits
	switch {
	case next != 0 && c.slot <= last:
		return keys, false, nil
	case last+1 < keyhash.Slots:
		*c = cursor{cluster: c.cluster, slot: last + 1}
	default:
		*c = cursor{cluster: c.cluster + 1}
	}
	return keys, true, nil
}
