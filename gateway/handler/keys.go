package handler

import (
	"bytes"
	"context"

	"example.com/leasehold/gateway/admission"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
)

// onKeyspace runs a job on all keys, and returns its reply. The job starts again if a migration's switch interrupts it.
func onKeyspace(s *session.Session, step nodetime.Work, job func(context.Context, *route.Router) []byte) []byte {
	return admission.InSteps(s, step, func(router *route.Router) []byte { return job(s.Conn.Context(), router) })
}

// scanStep describes one page of a scan for admission. The page's time depends on its pattern, so the pattern takes the
// place of its keys.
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
	defer s.Tenant.Memory.MayShrink() // It is deferred, because memory that is measured during the flush can still fall.
	spec, _ := command.Commands().Find(args)
	flush := keyspace.Flush{Databases: s.FlushTargets(spec, s.Database), Relabel: keyspace.RelabelChannel(s.Tenant.Config())}
	s.Tenant.HitRate.Flushed(flush.Databases)
	reply := onKeyspace(s, nodetime.Work{Name: "flushdb", Work: cost.Work{Most: cost.Unbounded, Frees: true}}, flush.Run)
	s.Request.RecordFlush(spec, s.Database, resp.IsError(reply))
	return reply
}

func atomicFlush(s *session.Session, c session.Queued) (rewritten, []byte) {
	if !command.FlushOptions(c.Args[1:]) {
		return rewritten{}, resp.SyntaxError()
	}
	databases := s.FlushTargets(c.Spec, c.Database)
	s.Tenant.HitRate.Flushed(databases)
	return rewritten{rewire: keyspace.AtomicFlush(databases, keyspace.RelabelChannel(s.Tenant.Config())), writes: true}, nil
}

// crossTagPattern returns one of a SORT's patterns that can name keys with another hash tag than the sorted key's, or
// nil.
func crossTagPattern(keyMap *route.Map, args [][]byte) []byte {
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

// checkPatterns returns the error for a SORT that has a crossTagPattern, or nil.
func checkPatterns(s *session.Session, args [][]byte) *refusal.Error {
	if pattern := crossTagPattern(s.Router.Map(), args); pattern != nil {
		return refusal.New(refusal.CrossSlot, "The pattern '%s' must hold the hash tag of the key being sorted, as in {list}:weight:*; or use a tenant in mode single", resp.Clip(pattern))
	}
	return nil
}

func sortKey(s *session.Session, c session.Queued) (rewritten, []byte) {
	spec, req := c.Spec, c.Request
	if refused := checkPatterns(s, req.Args); refused != nil {
		return rewritten{}, s.Refuse(refused)
	}
	noteSortAcrossTags(s, spec, req.Args)
	return rewritten{wire: bytes.Clone(req.Wire), keys: spec.AppendKeys(nil, req.Args), reads: spec.Reads, writes: spec.Writes}, nil
}
