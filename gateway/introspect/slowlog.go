package introspect

import (
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/slowlog"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

func noSlowLog() []byte {
	return refusal.NotNow(usage.NodeDown, "the node that keeps the tenant's slow log cannot be reached").Reply()
}

func deadlineOf(s *session.Session) slowlog.Deadline {
	return slowlog.Deadline{Late: s.Router.Late, Spare: s.Router.Spare()}
}

// SlowCommands answers SLOWLOG GET. Like the two that follow, it must be called off the loop.
func SlowCommands(s *session.Session, args [][]byte) []byte {
	most, ok := int64(10), true
	if len(args) > 2 {
		most, ok = resp.ParseInt(args[2])
	}
	switch {
	case len(args) > 3:
		return resp.Errorf("ERR unknown subcommand or wrong number of arguments for '%s'. Try SLOWLOG HELP.", args[1])
	case !ok || most < -1:
		return resp.Errorf("ERR count should be greater than or equal to -1")
	case most == -1:
		most = ledger.SlowLogLength
	}
	s.Drain()
	if reply, _, ok := s.Tenant.SlowLog.Get(most, deadlineOf(s)); ok {
		return reply
	}
	return noSlowLog()
}

// SlowCount answers SLOWLOG LEN.
func SlowCount(s *session.Session, _ [][]byte) []byte {
	s.Drain()
	if _, length, ok := s.Tenant.SlowLog.Get(0, deadlineOf(s)); ok {
		return resp.AppendInt(nil, length)
	}
	return noSlowLog()
}

// SlowReset answers SLOWLOG RESET.
func SlowReset(s *session.Session, _ [][]byte) []byte {
	s.Drain()
	if s.Tenant.SlowLog.Reset(deadlineOf(s)) {
		return resp.OK()
	}
	return noSlowLog()
}

// Latency answers LATENCY's subcommands as a server does whose latency-monitor-threshold is 0, and whose latency-tracking is off.
func Latency(s *session.Session, args [][]byte) []byte {
	switch {
	case command.Is(args[1], "reset"):
		return resp.AppendInt(nil, 0)
	case command.Is(args[1], "histogram"):
		return s.Version.AppendMap(nil, 0)
	}
	return resp.AppendArray(nil, 0)
}
