package handler

import (
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// These note what a tenant in mode single does that a sharded one is refused with
// CROSSSLOT, so that tenantd can refuse a change of mode that would break it.

// apart reports whether a sharded tenant would have keys in more than one place.
func apart(keys [][]byte) bool {
	if len(keys) < 2 {
		return false
	}
	_, together := route.AnySharded().Locate(keys)
	return !together
}

func noteCommandAcrossTags(s *session.Session, spec *command.Spec, keys [][]byte) {
	if !s.Router.Map().Sharded() && spec.Handling != command.Split && apart(keys) {
		s.Tenant.CrossTag.Note(spec.Name, false)
	}
}

// noteWatchAcrossTags is for a WATCH of more keys, where one is watched already.
func noteWatchAcrossTags(s *session.Session, watched []byte, more [][]byte) {
	if !s.Router.Map().Sharded() && !apart(more) && apart([][]byte{watched, more[0]}) {
		s.Tenant.CrossTag.Note("watch", false)
	}
}

// noteSortAcrossTags is for the keys that a SORT's patterns make.
func noteSortAcrossTags(s *session.Session, spec *command.Spec, args [][]byte) {
	if !s.Router.Map().Sharded() && strayPattern(route.AnySharded(), args) != nil {
		s.Tenant.CrossTag.Note(spec.Name, false)
	}
}

// noteTransactionAcrossTags notes a transaction's own commands, and then the whole, as plan judges them.
func noteTransactionAcrossTags(s *session.Session, multi *session.Transaction) {
	if s.Router.Map().Sharded() {
		return
	}
	var all [][]byte
	if s.Watch != nil {
		all = append(all, s.Watch.First)
	}
	wholeKeyspace := false
	for _, c := range multi.Commands {
		first := len(all)
		if c.Spec.Evaluates {
			all = append(all, c.Spec.RoutingKeys(c.Args)...)
		} else {
			all = c.Spec.AppendDataKeys(all, c.Args)
		}
		noteCommandAcrossTags(s, c.Spec, all[first:])
		wholeKeyspace = wholeKeyspace || c.Spec.WholeKeyspace
	}
	if wholeKeyspace || apart(all) {
		s.Tenant.CrossTag.Note("exec", !wholeKeyspace || s.Watch == nil)
	}
}
