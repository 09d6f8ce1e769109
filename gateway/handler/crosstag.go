package handler

import (
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// The functions here record the commands of a tenant in mode single that would get CROSSSLOT if it were sharded.
// tenantd can then refuse a change of mode that would break the application.

// spansTags reports whether a sharded tenant would have the keys in more than one place.
func spansTags(keys [][]byte) bool {
	if len(keys) < 2 {
		return false
	}
	_, together := route.AnySharded().Locate(keys)
	return !together
}

func noteCommandAcrossTags(s *session.Session, spec *command.Spec, keys [][]byte) {
	if !s.Router.Map().Sharded() && spec.Handling != command.Split && spansTags(keys) {
		s.Tenant.CrossTag.Note(spec.Name, false)
	}
}

// noteWatchAcrossTags checks the keys of a further WATCH against a key that is already watched.
func noteWatchAcrossTags(s *session.Session, watched []byte, more [][]byte) {
	if !s.Router.Map().Sharded() && !spansTags(more) && spansTags([][]byte{watched, more[0]}) {
		s.Tenant.CrossTag.Note("watch", false)
	}
}

// noteSortAcrossTags checks the keys that a SORT's patterns can make.
func noteSortAcrossTags(s *session.Session, spec *command.Spec, args [][]byte) {
	if !s.Router.Map().Sharded() && crossTagPattern(route.AnySharded(), args) != nil {
		s.Tenant.CrossTag.Note(spec.Name, false)
	}
}

// noteTransactionAcrossTags checks each of a transaction's commands, and then the whole as makePlan would.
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
	if wholeKeyspace || spansTags(all) {
		s.Tenant.CrossTag.Note("exec", !wholeKeyspace || s.Watch == nil)
	}
}
