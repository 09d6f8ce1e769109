// Package guard finds the commands that would keep a node, which runs one at a
// time, from serving other tenants. It refuses the worst, and prices the rest in
// operations, so that the rate quota bounds how much of a node they take.
package guard

import (
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

const (
	// MaxRepeats bounds a negative count of random members, which the size of the
	// key does not. It takes a node about 10 ms.
	MaxRepeats = 100_000
	// maxCells bounds the product of the lengths in an LCS: about 15 ms.
	maxCells = 4 << 20

	// Each of these takes a node about as long as one simple command.
	elementsPerOp = 16
	bytesPerOp    = 512
	cellsPerOp    = 1024
)

// Check returns the error for a command that must not run, or the operations
// that it costs beyond its keys. A string can be padded to maxString. Where
// the answer depends on what is stored, it asks the nodes through line.
func Check(line *route.Line, spec *command.Spec, args [][]byte, maxString int) (ops int, refusal []byte) {
	switch spec.Name {
	case "setrange":
		if spec.Extent(args) > int64(maxString) {
			return 0, resp.Errorf("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
		}
	case "setbit", "bitfield":
		if spec.Extent(args) > int64(maxString) {
			return 0, resp.Errorf("ERR bit offset is not an integer or out of range")
		}
	case "srandmember", "hrandfield", "zrandmember":
		if len(args) > 2 {
			if count, _ := resp.ParseInt(args[2]); count < -MaxRepeats {
				return 0, resp.Errorf("ERR value is out of range: a count below -%d would stall a node that others share; ask in several calls", MaxRepeats)
			}
		}
	case "lcs":
		lengths, failed := line.Lengths(args[1:3])
		if failed != nil {
			return 0, failed
		}
		cells := lengths[0] * lengths[1]
		if cells > maxCells {
			return 0, resp.Errorf("ERR the product of the strings' lengths is over %d, so LCS would stall a node that others share; compare them in the application", maxCells)
		}
		return int(cells / cellsPerOp), nil
	case "sort", "sort_ro": // with LIMIT or STORE, its reply does not show its work
		sizes, failed := line.Sizes(args[1:2])
		if failed != nil {
			return 0, failed
		}
		return ReadOps(sizes[0]), nil
	case "keys", "dbsize": // with a narrow pattern, nor does this
		if spec.Name == "dbsize" && !keyspace.SizeScans(line.Map()) {
			break
		}
		keys, failed := line.Integer(keyspace.Stored)
		return int(keys / elementsPerOp), failed
	case "scan", "hscan", "sscan", "zscan":
		return scanOps(line, spec, args)
	}
	return 0, nil
}

// ReadOps returns the operations that going through values of a size costs.
func ReadOps(bytes int64) int { return int(bytes / bytesPerOp) }

// ReplyOps returns the operations that a reply's elements cost.
func ReplyOps(reply []byte) int { return resp.Length(reply) / elementsPerOp }
