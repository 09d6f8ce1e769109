package cost

import (
	"bytes"
	"slices"
	"strconv"

	"example.com/leasehold/gateway/dump"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

const (
	// MaxPatternBytes bounds the pattern of KEYS and of a scan.
	MaxPatternBytes = 4096
	// maxScanCount bounds one step of a scan, to about 3 ms.
	maxScanCount = 10_000
	// scanComparisons bounds the COUNT of a step times the weight of its pattern.
	scanComparisons = 4000
	// lightPattern is the most weight that adds little to the time for a name.
	lightPattern = 8
	defaultCount = 10
)

// Check returns the error for arguments that are refused whatever is stored, or nil. maxString is the greatest
// length to which a command may pad a string.
func Check(spec *command.Spec, args [][]byte, maxString int) (refused *refusal.Error) {
	var pattern []byte
	switch spec.Name {
	case "setrange":
		if spec.Extent(args) > int64(maxString) {
			return refusal.By(usage.WouldStall, refusal.Generic, "string exceeds maximum allowed size (proto-max-bulk-len)")
		}
	case "setbit", "bitfield":
		if spec.Extent(args) > int64(maxString) {
			return refusal.By(usage.WouldStall, refusal.Generic, "bit offset is not an integer or out of range")
		}
	case "restore":
		if dump.Harmful(args[3]) {
			return damagedPayload()
		}
	case "eval", "evalsha": // The script may RESTORE any of its arguments.
		for _, arg := range args[3:] {
			if dump.Harmful(arg) {
				return damagedPayload()
			}
			if dump.HasChecksum(arg) && dump.UnpackedBytes(arg) > int64(maxString) {
				return refusal.By(usage.WouldStall, refusal.Generic, "in a script, a payload that unpacks to over %d bytes would stall a node that others share; send RESTORE by itself", maxString)
			}
		}
	case "keys":
		pattern = args[1]
	case "scan", "hscan", "sscan", "zscan":
		pattern = ScanPattern(args)
	}
	if len(pattern) > MaxPatternBytes {
		return refusal.By(usage.WouldStall, refusal.Generic, "a pattern of over %d bytes would stall a node that others share; use a shorter one", MaxPatternBytes)
	}
	return nil
}

func damagedPayload() *refusal.Error {
	return refusal.By(usage.WouldStall, refusal.Generic, "Bad data format: the payload is damaged, and would stall a node that others share or crash it")
}

// patternWeight returns about the most comparisons that a pattern takes for each byte of a name. What follows a
// star is tried again at every position.
func patternWeight(pattern []byte) int64 {
	_, rest, _ := bytes.Cut(pattern, []byte("*"))
	return int64(len(rest) - bytes.Count(rest, []byte("*")) + len(pattern)/256)
}

// ScanCount returns the largest COUNT for one step of a scan with a pattern.
func ScanCount(pattern []byte) int64 {
	if w := patternWeight(pattern); w > 0 {
		return max(scanComparisons/w, 1)
	}
	return maxScanCount
}

// scanOptions are those of SCAN, HSCAN, SSCAN or ZSCAN that a node will use.
type scanOptions struct {
	pattern []byte
	count   int64
	// countAt is the position of count, or 0 where it is the default.
	countAt int
}

func readScan(args [][]byte) scanOptions {
	options, from := scanOptions{count: defaultCount}, 3
	if command.Is(args[0], "scan") {
		from = 2
	}
	for i := from; i+1 < len(args); i += 2 {
		switch name := args[i]; {
		case command.Is(name, "novalues"), command.Is(name, "noscores"):
			i-- // It has no value.
		case command.Is(name, "match"):
			options.pattern = args[i+1]
		case command.Is(name, "count"):
			count, _ := resp.ParseInt(args[i+1])
			options.count, options.countAt = max(count, 0), i+1
		}
	}
	return options
}

// ScanPattern returns the MATCH of a scan, or nil.
func ScanPattern(args [][]byte) []byte { return readScan(args).pattern }

func scanned(_ *command.Spec, args [][]byte) int64 {
	if matchesSlowly(args) {
		return unlimited // It depends on the length of the names.
	}
	options := readScan(args)
	return min(options.count, 1<<30) * (1 + 8*patternWeight(options.pattern))
}

// Costly reports whether a pattern can take far longer to match than to read a name.
func Costly(pattern []byte) bool { return patternWeight(pattern) > 8*lightPattern }

func matchesSlowly(args [][]byte) bool { return Costly(ScanPattern(args)) }

// BoundScan returns req, with a lower COUNT if it is a scan that would stall a node
// as KEYS does. COUNT is only a hint, so the client just takes more steps.
func BoundScan(spec *command.Spec, req resp.Request) resp.Request {
	if !spec.TakesCursor {
		return req
	}
	options := readScan(req.Args)
	most := ScanCount(options.pattern)
	if options.count <= most {
		return req
	}
	args, count := slices.Clone(req.Args), strconv.AppendInt(nil, most, 10)
	if options.countAt == 0 {
		args = append(args, []byte("COUNT"), count)
	} else {
		args[options.countAt] = count
	}
	return resp.Request{Args: args, Wire: resp.AppendCommand(nil, args...)}
}
