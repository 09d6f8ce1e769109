package session

import "example.com/leasehold/internal/command"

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
	case spec.Name == "flushdb" || spec.Name == "flushall":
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
