package command

import (
	"slices"
	"strconv"

	"example.com/leasehold/internal/keyhash"
)

// AppendKeys appends the keys of a request whose arity is right. They alias
// args. Where the arguments are malformed it finds what it can, and leaves the
// error to the engine.
func (s *Spec) AppendKeys(keys, args [][]byte) [][]byte {
	switch s.Name {
	case "sort", "sort_ro":
		keys = append(keys, args[1])
		if store, _ := SortOptions(args); store != nil {
			keys = append(keys, store)
		}
		return keys
	case "georadius", "georadiusbymember":
		keys = append(keys, args[1])
		if store := radiusStore(args[-s.Arity:]); store != nil {
			keys = append(keys, store)
		}
		return keys
	case "xread", "xreadgroup":
		_, streams := StreamOptions(args)
		return append(keys, streams[:len(streams)/2]...)
	}
	for i := range s.KeySpecs {
		keys = s.KeySpecs[i].appendKeys(keys, args)
	}
	return keys
}

// AppendDataKeys is AppendKeys without the channels that the engine routes as if they were keys.
func (s *Spec) AppendDataKeys(keys, args [][]byte) [][]byte {
	if s.Subscribes || s.Publishes {
		return keys
	}
	return s.AppendKeys(keys, args)
}

func (k *KeySpec) appendKeys(keys, args [][]byte) [][]byte {
	first := k.Index
	if k.Keyword != "" {
		for first < len(args) && !Is(args[first], k.Keyword) {
			first++
		}
		first++
	}
	if first >= len(args) {
		return keys
	}
	last := first + k.Last
	switch {
	case k.Counted:
		count, err := strconv.ParseInt(string(args[first]), 10, 32)
		first++
		last = first + (int(count)-1)*k.Step
		if err != nil {
			return keys
		}
	case k.Last < 0:
		last = len(args) + k.Last
	}
	if last >= len(args) {
		return keys
	}
	for i := first; i <= last; i += k.Step {
		keys = append(keys, args[i])
	}
	return keys
}

// radiusStore returns the destination among the options of a GEORADIUS, or nil.
// The engine writes to the last one, although its key specs name the first.
func radiusStore(options [][]byte) (store []byte) {
	for i := 0; i+1 < len(options); i++ {
		if Is(options[i], "store") || Is(options[i], "storedist") {
			i++
			store = options[i]
		}
	}
	return store
}

// SortOptions returns the destination of a SORT, or nil, and its BY and GET
// patterns. They alias args.
func SortOptions(args [][]byte) (store []byte, patterns [][]byte) {
	for i := 2; i+1 < len(args); i++ {
		switch {
		case Is(args[i], "limit"):
			i += 2
		case Is(args[i], "store"):
			i++
			store = args[i]
		case Is(args[i], "by"), Is(args[i], "get"):
			i++
			patterns = append(patterns, args[i])
		}
	}
	return store, patterns
}

// StreamOptions returns the position of the BLOCK argument of an XREAD or XREADGROUP,
// or 0, and the keys and IDs that follow STREAMS, which alias args.
func StreamOptions(args [][]byte) (block int, streams [][]byte) {
	for i := 1; i+1 < len(args); i++ {
		switch {
		case Is(args[i], "streams"):
			return block, args[i+1:]
		case Is(args[i], "block"):
			i++
			block = i
		case Is(args[i], "count"):
			i++
		case Is(args[i], "group"):
			i += 2
		}
	}
	return block, nil
}

// RoutingKeys returns the keys that decide where a request goes. A script that
// declares none can only be building them from its arguments, so it goes by the
// first that has a hash tag.
func (s *Spec) RoutingKeys(args [][]byte) [][]byte {
	keys := s.AppendKeys(nil, args)
	if len(keys) == 0 && s.Evaluates {
		tagged := func(arg []byte) bool { return len(keyhash.Tag(arg)) < len(arg) }
		if i := slices.IndexFunc(args[3:], tagged); i >= 0 {
			return args[3+i:][:1]
		}
	}
	return keys
}

// FlushOptions reports whether the options of a FLUSHDB, FLUSHALL or SCRIPT FLUSH are valid: none, SYNC or ASYNC.
func FlushOptions(options [][]byte) bool {
	return len(options) == 0 || len(options) == 1 && (Is(options[0], "sync") || Is(options[0], "async"))
}
