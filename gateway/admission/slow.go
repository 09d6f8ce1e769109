package admission

import (
	"math"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tracking"
	"example.com/leasehold/internal/command"
)

const (
	// shortJob is the most steps of a job on the whole keyspace that count as quick.
	shortJob = 8
	// stepPatience is the least that a later step waits for its turn.
	stepPatience = 2 * time.Second
)

// workOf describes a command that can be slow, and reports false for any other.
func workOf(s *session.Session, database int, spec *command.Spec, args, keys [][]byte) (w nodetime.Work, canBeSlow bool) {
	switch {
	case spec.Evaluates:
		sha := script.Name(args[1], spec.ByHash)
		w = (nodetime.Work{Name: sha, Script: true, Database: database, Work: cost.Work{Most: cost.Unbounded}, Keys: keys})
		if !spec.ByHash {
			w.Overhead = compileTime(s, sha, args[1])
		}
		return w, sha != ""
	case spec.Compiles:
		return nodetime.Work{Name: spec.Name, Overhead: compileTime(s, script.SHA(args[2]), args[2])}, true
	case spec.Handling == command.Handled && !spec.Rewritten && !spec.Publishes && !spec.WholeKeyspace:
		return w, false
	}
	w = nodetime.Work{Name: spec.Name, Database: database, Keys: keys, Args: args}
	w.Work, canBeSlow = cost.Of(spec, args)
	return w, canBeSlow
}

// noteGrowth keeps a key that a write makes larger from being taken for small.
func noteGrowth(s *session.Session, spec *command.Spec, args [][]byte) {
	if elements := cost.Adds(spec, args); elements > 0 {
		s.Tenant.NodeTime.Added(args[1], elements, s.Now())
	} else if spec.Renames {
		s.Tenant.NodeTime.Renamed(args[1], args[2], s.Now())
	}
}

// compileTime returns about how long a node will take to compile a script, as it is and rewritten.
func compileTime(s *session.Session, sha string, source []byte) time.Duration {
	const perByte = 50 * time.Nanosecond
	if s.Tenant.Scripts.Cached(sha) != nil {
		return 0
	}
	return time.Duration(len(source)) * perByte
}

// admitSlow waits until a command outside a transaction may have its node, and returns nil
// or the error. It leaves the ticket for the command's call in the request.
func admitSlow(s *session.Session, spec *command.Spec, req resp.Request, keys [][]byte) (refused *refusal.Error) {
	args := req.Args
	if spec.WholeKeyspace { // Its steps are admitted one by one.
		return nil
	}
	var work []nodetime.Work
	w, canBeSlow := workOf(s, s.Database, spec, args, keys)
	if canBeSlow {
		work = append(work, w)
	}
	digests := s.TakesDigests(spec, keys)
	if digests {
		work = append(work, digestWork(keys))
	}
	if work == nil {
		return nil
	}
	if w.Script && canBeSlow {
		if refused = RefuseBanned(s, w.Name); refused != nil {
			return refused
		}
		keys = spec.RoutingKeys(args)
	}
	to, together := s.Locate(keys)
	if spec.Publishes {
		to = s.Tenant.Hub.Target(s.Router.Map())
	}
	if !together { // It is refused, or split into parts that each pay for their keys.
		if digests && spec.Handling == command.Split {
			keyMap, byNode := s.Router.Map(), make(workByNode)
			for _, key := range keys {
				w := byNode.at(keyMap, keyMap.TargetOf(key), len(req.Wire))
				w.paid, w.digested = w.paid+1, append(w.digested, key)
			}
			s.Request.SplitTickets, refused = awaitNodes(s, byNode, false)
		}
		return refused
	}
	s.Request.Ticket, refused = awaitNode(s, s.Router.Map(), nodeWork{
		to: to, work: work, paid: max(1, len(w.Keys)), bytes: len(req.Wire),
		stale: spec.Reads && s.ReadsReplicas(),
	})
	return refused
}

// plain reports whether a command is quick whatever is stored.
func plain(spec *command.Spec, args [][]byte) bool {
	return cost.Plain(spec, args) && !spec.Evaluates && !spec.Compiles
}

// InSteps returns the reply of a job on the whole keyspace, whose steps are each admitted. It must be called off the loop.
func InSteps(s *session.Session, step nodetime.Work, job func(*route.Router) []byte) []byte {
	steps := 0
	s.Router.Pace = func(keyMap *route.Map, to route.Target) (backend.Timer, []byte) {
		steps++
		step.Database, step.Continued = s.Router.Database, steps > shortJob
		w := nodeWork{to: to, work: []nodetime.Work{step}, bytes: math.MaxInt}
		if steps > 1 { // Each later step has a deadline of its own, which starts once it is admitted.
			w.patience, s.Router.Late = max(s.Policy.Timeout(), stepPatience), 0
		}
		ticket, refused := awaitNode(s, keyMap, w)
		switch {
		case refused != nil:
			return nil, s.Refuse(refused)
		case ticket == nil:
			return nil, nil
		}
		return ticket, nil
	}
	defer func() { s.Router.Pace = nil }()
	return s.Router.Across(job)
}

// digestWork lets the digests of large keys be admitted as the slow work that they are.
func digestWork(keys [][]byte) nodetime.Work {
	return nodetime.Work{Name: "tracking", Work: cost.Work{Most: tracking.LongestDigest(len(keys))}, Keys: keys}
}
