package session

import (
	"time"

	"example.com/leasehold/internal/command"
)

// awaitSwitch keeps a write of a mirrored tenant from meeting the fence. Its copy would
// reach the new side first, and it would then run there on top of that. After half of
// the deadline it goes ahead all the same.
func (s *session) awaitSwitch(spec *command.Spec) {
	replaced := s.path.Switching()
	if replaced == nil || !spec.Writes && !s.mayWrite(spec) && spec.Name != "exec" {
		return
	}
	s.flush()
	began := time.Now()
	select {
	case <-replaced:
	case <-time.After(s.policy.Timeout()/2 - s.batch.paced):
	case <-s.ctx.Done():
	}
	s.batch.paced += time.Since(began)
}

// mirror passes a command that is about to run to the tenant's mirror, while it
// has one. sure is false where the command may yet be called off.
func (s *session) mirror(spec *command.Spec, args [][]byte, sure bool) {
	m := s.path.Mirror()
	if m != s.mirroring.Mirror() {
		s.mirroring.Flush()
		s.mirroring = m.NewWriter()
	}
	switch {
	case m == nil:
	case flushes(spec):
		if flushOptions(args[1:]) {
			s.flush()
			s.mirroring.Empty(s.ctx)
		}
	case spec.Writes || s.mayWrite(spec):
		s.mirroring.Write(spec, args, sure)
	case spec.Reads:
		m.Sample(spec, args)
	}
}
