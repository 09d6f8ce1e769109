package injection

import (
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestRefusedCommandsDoNotRunAndNeighboursAreUnharmed(t *testing.T) {
	for kind, want := range map[snapshot.FaultKind]string{snapshot.FaultError: injected, snapshot.FaultOutage: down} {
		t.Run(string(kind), func(t *testing.T) {
			s, neighbour := on(t, "alpha"), on(t, "alpha")
			s.Want(":1", "INCR", "n")
			end := s.harm(api.NewFault{Kind: kind})
			commands := []string{
				"INCR n", "GET n", "MSET n 7 other 7", "MGET n other", "BLPOP list 0", "WATCH n", "COPY n {n}copy",
				"EVAL return(redis.call('INCR',KEYS[1])) 1 n", "DBSIZE", "KEYS *", "SCAN 0", "RANDOMKEY", "FLUSHDB", "PUBLISH news x",
			}
			for _, command := range commands {
				s.Want(want, strings.Fields(command)...)
			}
			s.Want("+OK", "MULTI")
			s.Want("+QUEUED", "INCR", "n")
			s.Want(want, "EXEC")
			s.Want("+PONG", "PING")
			neighbour.Want(":1", "INCR", "n")

			counted := func(s subject) int {
				return int(probe.Metric(t, s.stack.Gateways[0], "leasehold_gateway_injected_faults_total", probe.Label("tenant", s.tenant.Name)))
			}
			if counted(s) <= len(commands) || counted(neighbour) != 0 {
				t.Errorf("%d and %d faults counted, want over %d and none", counted(s), counted(neighbour), len(commands))
			}
			end()
			s.Want(":2", "INCR", "n")
			s.Want(":1", "DBSIZE")
		})
	}
}

func TestPercentHarmsThatShareAndTheRestRunInOrder(t *testing.T) {
	s := on(t, "alpha")
	s.harm(api.NewFault{Kind: snapshot.FaultError, Percent: new(float64(25))})
	const sent = 2000
	s.SendRaw(strings.Repeat(wire.Encode("INCR", "n"), sent))
	ran := 0
	for range sent {
		if reply := s.Next(); reply.Kind != '-' {
			if ran++; reply.Text != strconv.Itoa(ran) {
				t.Fatalf("INCR number %d got %s", ran, reply)
			}
		}
	}
	// That is over six standard deviations either way.
	if refused := sent - ran; refused < 375 || refused > 625 {
		t.Errorf("%d of %d were refused, want about a quarter", refused, sent)
	}
}

func TestBatchesUnderAnOutageFollowPartialReads(t *testing.T) {
	s := on(t, "alpha")
	keys, nodes := s.keys(), s.stack.Cluster("alpha").Addrs()
	lost, kept := keys[nodes[0]], keys[nodes[1]]
	s.harm(api.NewFault{Kind: snapshot.FaultOutage, FaultScope: api.FaultScope{Node: nodes[0]}})
	s.Want(`*[nil "v"]`, "MGET", lost, kept)
	s.Want("-TIMEOUT mset ran for some of its keys only...", "MSET", lost, "v", kept, "v")
	s.follow(api.PolicyPatch{PartialReads: new(snapshot.PartialError)})
	s.Want(`*["v" `+down, "MGET", kept, lost)
	s.follow(api.PolicyPatch{PartialReads: new(snapshot.PartialFail)})
	s.Want(down, "MGET", kept, lost)
}

func TestRefusedExecLeavesNoWatchForTheNextClient(t *testing.T) {
	s := on(t, "alpha")
	end := s.harm(api.NewFault{Kind: snapshot.FaultError, FaultScope: api.FaultScope{Command: "exec"}})
	transact := func(s subject, watched, want string) {
		t.Helper()
		s.Want("+OK", "WATCH", watched)
		s.Want("+OK", "MULTI")
		s.Want("+QUEUED", "INCR", watched)
		s.Want(want, "EXEC")
	}
	transact(s, "{a}first", injected)
	end()
	s.Want("+OK", "SET", "{a}first", "changed")
	transact(s.another(), "{a}second", "*[:1]")
}

func TestErrorsDoNotLetACommandPastTheStallGuard(t *testing.T) {
	s := on(t, "alpha")
	long := strings.Repeat("x", 8<<10)
	s.Want("+OK", "MSET", "{a}1", long, "{a}2", long)
	refusal := s.Want("-...", "LCS", "{a}1", "{a}2", "LEN").String()
	s.harm(api.NewFault{Kind: snapshot.FaultError, Percent: new(float64(50))})
	for range 50 {
		s.Want(refusal, "LCS", "{a}1", "{a}2", "LEN")
	}
}
