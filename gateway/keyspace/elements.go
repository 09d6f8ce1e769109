package keyspace

import (
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// Era marks the cursors of HSCAN, SSCAN and ZSCAN with the placement that gave them. After a migration, a key's
// copy has its elements in another order, so a scan must start again. A node's own cursors stay far below the
// marked bits, and the first placement's Era is 0.
//
// An Era does not identify the node, so a scan can miss elements if a failover or a slot move takes its key to another.
type Era uint64

// EraOf returns the Era of a placement.
func EraOf(keys *route.Map) Era { return Era(era(keys)) }

// Unmark returns the node's cursor for a client's, or nil if they are the same.
func (e Era) Unmark(cursor []byte) []byte {
	n, err := strconv.ParseUint(string(cursor), 10, 64)
	switch {
	case err != nil || n == 0 || e == 0 && n>>eraShift == 0:
		return nil
	case Era(n>>eraShift) != e:
		return []byte("0")
	}
	return strconv.AppendUint(nil, n%(1<<eraShift), 10)
}

// Mark returns a node's reply as the client gets it.
func (e Era) Mark(reply []byte) []byte {
	parts := resp.Elements(reply)
	if len(parts) != 2 {
		return reply
	}
	n, err := strconv.ParseUint(string(resp.Text(parts[0])), 10, 64)
	if err != nil || n == 0 {
		return reply
	}
	return append(resp.AppendBulk(resp.AppendArray(nil, 2), strconv.FormatUint(n|uint64(e)<<eraShift, 10)), parts[1]...)
}
