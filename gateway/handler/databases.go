package handler

import (
	"bytes"
	"math"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// openDatabase returns the index of the database that an argument names, once the tenant has that database. With a
// refusal, valkeyRefuses says whether Valkey would have refused the argument as well.
func openDatabase(s *session.Session, arg []byte) (index int, refused *refusal.Error, valkeyRefuses bool) {
	n, ok := resp.ParseInt(arg)
	switch {
	case !ok:
		return 0, refusal.New(refusal.Generic, "value is not an integer or out of range"), true
	case n < math.MinInt32 || n > math.MaxInt32:
		return 0, refusal.New(refusal.Generic, "value is out of range, value must between %d and %d", math.MinInt32, math.MaxInt32), true
	}
	refused, valkeyRefuses = s.OpenDatabase(n)
	return int(n), refused, valkeyRefuses
}

func selectDatabase(s *session.Session, args [][]byte) []byte {
	index, refused, valkeyRefuses := openDatabase(s, args[1])
	if refused == nil {
		s.Select(index)
		return resp.OK()
	}
	if !valkeyRefuses {
		s.CloseInWrongDatabase()
	}
	return s.Refuse(refused)
}

// queueSelect makes the commands that follow a SELECT be queued for its database. A SELECT that Valkey would refuse too
// is still queued, and gives its error in the reply to EXEC.
func queueSelect(s *session.Session, arg []byte) *refusal.Error {
	index, refused, valkeyRefuses := openDatabase(s, arg)
	switch multi := s.Multi; {
	case refused == nil:
		multi.Database, multi.Selects = index, multi.Selects || index != s.Database
	case !valkeyRefuses:
		s.CloseInWrongDatabase()
		return refused
	}
	return nil
}

func planSelect(s *session.Session, p *plan, c session.Queued) (failed []byte) {
	index, refused, valkeyRefuses := openDatabase(s, c.Args[1])
	switch st := p.lastStage(); {
	case refused == nil:
		st.answerLater(func() []byte {
			s.Select(index)
			return nil
		})
	case valkeyRefuses:
		st.tx.AddReply(refused.Reply())
	default: // The quota has been lowered since it was queued.
		return route.Aborted(s.Refuse(refused))
	}
	return nil
}

func sameObjects() []byte { return resp.Errorf("ERR source and destination objects are the same") }

func moveKey(s *session.Session, c session.Queued) (rewritten, []byte) {
	index, refused, _ := openDatabase(s, c.Args[2])
	switch {
	case refused != nil:
		return rewritten{}, s.Refuse(refused)
	case index == c.Database:
		return rewritten{}, sameObjects()
	}
	key := string(c.Args[1])
	return rewritten{keys: c.Args[1:2], writes: true, rewire: func(m *route.Map, cluster int) []byte {
		return resp.AppendCommand(nil, "MOVE", key, m.NumberText(cluster, index))
	}}, nil
}

func copyKey(s *session.Session, c session.Queued) (rewritten, []byte) {
	args, index, replace := c.Args, c.Database, false
	for i := 3; i < len(args); i++ {
		switch {
		case command.Is(args[i], "replace"):
			replace = true
		case command.Is(args[i], "db") && i+1 < len(args):
			i++
			var refused *refusal.Error
			index, refused, _ = openDatabase(s, args[i])
			if refused != nil {
				return rewritten{}, s.Refuse(refused)
			}
		default:
			return rewritten{}, resp.SyntaxError()
		}
	}
	if index == c.Database && bytes.Equal(args[1], args[2]) {
		return rewritten{}, sameObjects()
	}
	copying := keyspace.Copy(string(args[1]), string(args[2]), index, replace, keyspace.RelabelChannel(s.Tenant.Config()))
	return rewritten{rewire: copying, keys: args[1:3], writes: true}, nil
}
