package guard

import (
	"slices"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// maxScanCount bounds one step of a scan, to about 3 ms.
const maxScanCount = 10_000

// BoundScan returns req, with a lower COUNT if it is a scan that would stall a node
// as KEYS does. COUNT is only a hint, so the client just takes more steps.
func BoundScan(spec *command.Spec, req resp.Request) resp.Request {
	options := 3
	switch spec.Name {
	case "scan":
		options = 2
	case "hscan", "sscan", "zscan":
	default:
		return req
	}
	for i := options; i+1 < len(req.Args); i += 2 {
		switch option := req.Args[i]; {
		case command.Is(option, "novalues"), command.Is(option, "noscores"):
			i-- // it has no value
		case command.Is(option, "count"):
			if count, ok := resp.ParseInt(req.Args[i+1]); ok && count > maxScanCount {
				if req.Wire != nil {
					req.Wire, req.Args = nil, slices.Clone(req.Args)
				}
				req.Args[i+1] = []byte(strconv.Itoa(maxScanCount))
			}
		}
	}
	if req.Wire == nil {
		req.Wire = resp.AppendCommand(nil, req.Args...)
	}
	return req
}
