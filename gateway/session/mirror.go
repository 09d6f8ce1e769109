package session

import (
	"time"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// awaitSwitch holds a mirrored tenant's write until a switch is over. If the write met the fence, its mirrored copy
// would reach the new side first, and the write would then run there a second time. After half of the deadline the
// write goes ahead anyway. It can then find its own copy on the new side, as it can on a gateway that has not heard of
// the switch.
func (s *Session) awaitSwitch(spec *command.Spec) {
	replaced := s.pools.Switching()
	if replaced == nil || !spec.Writes && !s.MayWrite(spec) && !spec.RunsTransaction {
		return
	}
	waited := s.Block(ToBatch, func() {
		select {
		case <-replaced:
		case <-time.After(s.Policy.Timeout()/2 - s.Batch.Waited):
		case <-s.Conn.Context().Done():
		}
	})
	s.HeldUp(usage.Migration, waited)
}

// Mirror passes a command that is about to run to the tenant's mirror, while it
// has one. sure is false where the command may yet be called off.
func (s *Session) Mirror(database int, spec *command.Spec, args [][]byte, sure bool) {
	m := s.pools.Mirror()
	if m != s.mirroring.Mirror() {
		s.mirroring.Drain()
		s.mirroring = m.NewWriter(s.Task)
	}
	switch {
	case m == nil:
	case spec.Flushes:
		if command.FlushOptions(args[1:]) {
			s.Block(Free, func() { s.mirroring.Empty(s.Conn.Context(), s.FlushTargets(spec, database)) })
		}
	case spec.Writes || s.MayWrite(spec):
		s.mirroring.Write(database, spec, args, sure)
	case spec.Reads:
		m.Sample(database, spec, args)
	}
}
