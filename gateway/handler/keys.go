package handler

import (
	"bytes"
	"context"

	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
)

// onKeyspace returns the reply of a job on all keys, which starts again after a switch.
func onKeyspace(s *session.Session, step nodetime.Work, job func(context.Context, *route.Router) []byte) []byte {
	return admission.InSteps(s, step, func(router *route.Router) []byte { return job(s.Conn.Context(), router) })
}

// scanStep describes one page of a scan. What that takes depends on its pattern, which
// stands in for its keys.
func scanStep(pattern []byte) nodetime.Work {
	return nodetime.Work{Name: "scan", Work: cost.Work{Most: cost.Unbounded, Uncapped: cost.Costly(pattern)}, Keys: [][]byte{pattern}}
}

func databaseSize(s *session.Session, _ [][]byte) []byte {
	return onKeyspace(s, scanStep(nil), keyspace.Size)
}

func randomKey(s *session.Session, _ [][]byte) []byte {
	return onKeyspace(s, scanStep(nil), keyspace.RandomKey)
}

func scan(s *session.Session, args [][]byte) []byte {
	return admission.InSteps(s, scanStep(cost.ScanPattern(args)), func(router *route.Router) []byte { return keyspace.Scan(router, args) })
}

func matchingKeys(s *session.Session, args [][]byte) []byte {
	return onKeyspace(s, scanStep(args[1]), func(ctx context.Context, router *route.Router) []byte { return keyspace.Keys(ctx, router, args[1]) })
}

func flushKeys(s *session.Session, args [][]byte) []byte {
	if !command.FlushOptions(args[1:]) {
		return resp.SyntaxError()
	}
	defer s.Tenant.Memory.Shrinks() // a reading meanwhile would not be the last word
	return onKeyspace(s, nodetime.Work{Name: "flushdb", Work: cost.Work{Most: cost.Unbounded, Frees: true}}, keyspace.Flush)
}

func atomicFlush(_ *session.Session, _ *command.Spec, req resp.Request) (rewritten, []byte) {
	if !command.FlushOptions(req.Args[1:]) {
		return rewritten{}, resp.SyntaxError()
	}
	return rewritten{wire: keyspace.AtomicFlush(), writes: true}, nil
}

func copyKey(s *session.Session, _ *command.Spec, req resp.Request) (rewritten, []byte) {
	wire, failed := keyspace.Copy(req.Args)
	return rewritten{wire: wire, keys: req.Args[1:3], writes: true}, failed
}

// strayPattern returns one of a SORT's patterns that can make keys which are not beside its own, or nil.
func strayPattern(keyMap *route.Map, args [][]byte) []byte {
	_, patterns := command.SortOptions(args)
	for _, pattern := range patterns {
		if !keyMap.Sharded() || !bytes.Contains(pattern, []byte("*")) {
			continue
		}
		if tag := keyhash.Tag(pattern); bytes.Contains(tag, []byte("*")) || keyMap.Place(pattern) != keyMap.Place(args[1]) {
			return pattern
		}
	}
	return nil
}

func sortKey(s *session.Session, spec *command.Spec, req resp.Request) (rewritten, []byte) {
	if pattern := strayPattern(s.Router.Map(), req.Args); pattern != nil {
		return rewritten{}, resp.Errorf("CROSSSLOT The pattern '%s' must hold the hash tag of the key being sorted, as in {list}:weight:*; or use a tenant in mode single", resp.Clip(pattern))
	}
	noteSortAcrossTags(s, spec, req.Args)
	return rewritten{wire: bytes.Clone(req.Wire), keys: spec.AppendKeys(nil, req.Args), reads: spec.Reads, writes: spec.Writes}, nil
}
