package session

import (
	"bytes"
	"context"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
)

// onKeyspace returns the reply of work on all keys, which starts again after a switch.
func (s *session) onKeyspace(work func(context.Context, *route.Line) []byte) []byte {
	s.flush()
	return s.line.Across(func(line *route.Line) []byte { return work(s.ctx, line) })
}

func (s *session) size([][]byte) []byte { return s.onKeyspace(keyspace.Size) }

func (s *session) randomKey([][]byte) []byte { return s.onKeyspace(keyspace.RandomKey) }

func (s *session) scan(args [][]byte) []byte {
	return s.line.Across(func(line *route.Line) []byte { return keyspace.Scan(line, args) })
}

func (s *session) matchingKeys(args [][]byte) []byte {
	return s.onKeyspace(func(ctx context.Context, line *route.Line) []byte { return keyspace.Keys(ctx, line, args[1]) })
}

func flushes(spec *command.Spec) bool { return spec.Name == "flushdb" || spec.Name == "flushall" }

// flushOptions reports whether options are none, SYNC or ASYNC.
func flushOptions(options [][]byte) bool {
	return len(options) == 0 || len(options) == 1 && (command.Is(options[0], "sync") || command.Is(options[0], "async"))
}

func (s *session) flushKeys(args [][]byte) []byte {
	if !flushOptions(args[1:]) {
		return resp.SyntaxError()
	}
	defer s.grant.Tenant.Memory.Shrinks() // a reading meanwhile would not be the last word
	return s.onKeyspace(keyspace.Flush)
}

func atomicFlush(_ *session, _ *command.Spec, req resp.Request) (rewritten, []byte) {
	if !flushOptions(req.Args[1:]) {
		return rewritten{}, resp.SyntaxError()
	}
	return rewritten{wire: keyspace.AtomicFlush(), writes: true}, nil
}

func (s *session) copyKey(_ *command.Spec, req resp.Request) (rewritten, []byte) {
	wire, failed := keyspace.Copy(req.Args)
	return rewritten{wire: wire, keys: req.Args[1:3], writes: true}, failed
}

// sort checks that the keys which a SORT's patterns make are beside its own.
func (s *session) sort(spec *command.Spec, req resp.Request) (rewritten, []byte) {
	keyMap := s.line.Map()
	_, patterns := command.SortOptions(req.Args)
	for _, pattern := range patterns {
		if !keyMap.Sharded() || !bytes.Contains(pattern, []byte("*")) {
			continue
		}
		if tag := keyhash.Tag(pattern); bytes.Contains(tag, []byte("*")) || keyMap.Place(pattern) != keyMap.Place(req.Args[1]) {
			return rewritten{}, resp.Errorf("CROSSSLOT The pattern '%s' must hold the hash tag of the key being sorted, as in {list}:weight:*; or use a tenant in mode single", clip(pattern))
		}
	}
	return rewritten{wire: bytes.Clone(req.Wire), keys: spec.AppendKeys(nil, req.Args), reads: spec.Reads, writes: spec.Writes}, nil
}
