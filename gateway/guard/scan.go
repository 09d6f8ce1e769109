package guard

import (
	"iter"
	"slices"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

const (
	// maxScanCount bounds one step of a scan, to about 3 ms.
	maxScanCount = 10_000
	// freeScanCount is the largest step that costs no more than any command.
	freeScanCount = 256
)

// counts yields the index and the value of each COUNT, if args are a scan's.
func counts(spec *command.Spec, args [][]byte) iter.Seq2[int, int64] {
	return func(yield func(int, int64) bool) {
		options := 3
		switch spec.Name {
		case "scan":
			options = 2
		case "hscan", "sscan", "zscan":
		default:
			return
		}
		for i := options; i+1 < len(args); i += 2 {
			switch option := args[i]; {
			case command.Is(option, "novalues"), command.Is(option, "noscores"):
				i-- // it has no value
			case command.Is(option, "count"):
				if count, ok := resp.ParseInt(args[i+1]); ok && !yield(i+1, count) {
					return
				}
			}
		}
	}
}

// BoundScan returns req, with a lower COUNT if it is a scan that would stall a node
// as KEYS does. COUNT is only a hint, so the client just takes more steps.
func BoundScan(spec *command.Spec, req resp.Request) resp.Request {
	for i, count := range counts(spec, req.Args) {
		if count > maxScanCount {
			if req.Wire != nil {
				req.Wire, req.Args = nil, slices.Clone(req.Args)
			}
			req.Args[i] = []byte(strconv.Itoa(maxScanCount))
		}
	}
	if req.Wire == nil {
		req.Wire = resp.AppendCommand(nil, req.Args...)
	}
	return req
}

// scanOps prices one step of a scan, whose reply does not show what MATCH left out.
func scanOps(line *route.Line, spec *command.Spec, args [][]byte) (ops int, failed []byte) {
	var step int64
	for _, count := range counts(spec, args) {
		step = min(count, maxScanCount)
	}
	if step <= freeScanCount {
		return 0, nil
	}
	if ops = int(step / elementsPerOp); spec.Name == "scan" {
		return ops, nil
	}
	// Applications often give a large COUNT for a small key.
	sizes, failed := line.Sizes(args[1:2])
	if failed != nil {
		return 0, failed
	}
	return min(ops, ReadOps(sizes[0])), nil
}
