package session

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

const (
	// shortJob is the most steps of a job on the whole keyspace that count as quick.
	shortJob = 8
	// stepPatience is the least that a later step waits for its turn.
	stepPatience = 2 * time.Second
)

// nodeWork is what a command or a transaction gives one node to do that can be slow.
type nodeWork struct {
	to   route.Target
	work []nodetime.Work
	// paid is the operations that have been taken for it.
	paid int
	// bytes are about those that the client sent for it.
	bytes int
	// arguments is the cost.ArgumentTime of a transaction's commands that are not in work.
	arguments time.Duration
	// staged is as in nodetime.Request, and stale says that a replica may serve it.
	staged, stale bool
	// patience, if not 0, is how long it may wait, apart from its deadline.
	patience time.Duration
}

// workOf describes a command that can be slow, and reports false for any other.
func (s *session) workOf(spec *command.Spec, args, keys [][]byte) (w nodetime.Work, canBeSlow bool) {
	switch h := s.handler(spec); {
	case h.evaluates:
		sha := scriptHash(args[1], namesHash(spec))
		if w = (nodetime.Work{Name: sha, Script: true, Work: cost.Work{Most: cost.Unbounded}, Keys: keys}); !namesHash(spec) {
			w.Besides = s.compileTime(sha, args[1])
		}
		return w, sha != ""
	case h.compiles:
		return nodetime.Work{Name: spec.Name, Besides: s.compileTime(script.SHA(args[2]), args[2])}, true
	case spec.Handling == command.Handled && h.rewrite == nil && h.publishes == "" && !h.wholeKeyspace:
		return w, false
	}
	w = nodetime.Work{Name: spec.Name, Keys: keys, Args: args}
	w.Work, canBeSlow = cost.Of(spec, args)
	return w, canBeSlow
}

// noteGrowth keeps a key that a write makes larger from being taken for small.
func (s *session) noteGrowth(spec *command.Spec, args [][]byte) {
	if elements := cost.Adds(spec, args); elements > 0 {
		s.grant.Tenant.NodeTime.Added(args[1], elements, s.clock())
	} else if spec.Name == "rename" || spec.Name == "renamenx" {
		s.grant.Tenant.NodeTime.Renamed(args[1], args[2], s.clock())
	}
}

// compileTime returns about how long a node will take to compile a script, as it is and rewritten.
func (s *session) compileTime(sha string, source []byte) time.Duration {
	const perByte = 50 * time.Nanosecond
	if s.grant.Tenant.Scripts.Cached(sha) != nil {
		return 0
	}
	return time.Duration(len(source)) * perByte
}

// admitSlow waits until a command outside a transaction may have its node, and returns nil
// or the error. It leaves the ticket for the command's call in s.ticket.
func (s *session) admitSlow(spec *command.Spec, req resp.Request, keys [][]byte) (refusal []byte) {
	h, args := s.handler(spec), req.Args
	if h.wholeKeyspace { // Its steps are admitted one by one.
		return nil
	}
	w, canBeSlow := s.workOf(spec, args, keys)
	if !canBeSlow {
		return nil
	}
	if w.Script {
		if refusal = s.grant.Tenant.Scripts.Refusal(w.Name); refusal != nil {
			return s.refused(usage.RunawayScript, refusal)
		}
		keys = spec.RoutingKeys(args)
	}
	to, together := s.locate(keys)
	if h.publishes != "" {
		to = s.grant.Tenant.Hub.Target(s.line.Map())
	}
	if !together { // It is refused, or split into parts that each pay for their keys.
		return nil
	}
	s.ticket, refusal = s.awaitNode(s.line.Map(), nodeWork{
		to: to, work: []nodetime.Work{w}, paid: max(1, len(w.Keys)), bytes: len(req.Wire),
		stale: spec.Reads && s.policy.ReadFrom != snapshot.ReadPrimary,
	})
	return refusal
}

// tickets are a transaction's, for each node that may take long over its part.
type tickets map[backend.Node]*nodetime.Ticket

func (ts tickets) release() {
	for _, ticket := range ts {
		ticket.Release()
	}
}

func (ts tickets) timer(node backend.Node) backend.Timer {
	if ticket := ts[node]; ticket != nil {
		return ticket
	}
	return nil
}

// admitTransaction is admitSlow for the commands of a transaction.
func (s *session) admitTransaction(multi *queued) (admitted tickets, refusal []byte) {
	keyMap := s.line.Map()
	plain, arguments := true, time.Duration(0)
	for _, c := range multi.commands {
		plain, arguments = plain && s.plain(c.spec, c.Args), arguments+cost.ArgumentTime(c.spec, c.Args)
	}
	if plain && arguments <= cost.PlainTransaction {
		return nil, nil
	}
	byNode, staged := s.transactionWork(multi)
	admitted = make(tickets)
	// Transactions that take their nodes in one order cannot each wait for the other's.
	for _, node := range slices.SortedFunc(maps.Keys(byNode), func(a, b backend.Node) int { return strings.Compare(a.Addr, b.Addr) }) {
		w := byNode[node]
		if w.arguments > cost.PlainTransaction {
			w.work = append(w.work, nodetime.Work{Name: "exec", Work: cost.OfArguments(w.arguments)})
		}
		if w.staged = staged; len(w.work) == 0 {
			continue
		}
		ticket, refusal := s.awaitNode(keyMap, *w)
		if refusal != nil {
			admitted.release()
			return nil, refusal
		}
		if ticket != nil {
			admitted[node] = ticket
		}
	}
	return admitted, nil
}

// transactionWork also reports whether jobs on the whole keyspace will divide the transaction into stages.
func (s *session) transactionWork(multi *queued) (byNode map[backend.Node]*nodeWork, staged bool) {
	keyMap := s.line.Map()
	byNode = make(map[backend.Node]*nodeWork)
	// Commands without keys run beside the first that has any.
	keyless := keyMap.Anywhere()
	for _, c := range multi.commands {
		if keys := c.spec.RoutingKeys(c.Args); len(keys) > 0 {
			keyless = keyMap.Near(keys)
			break
		}
	}
	for _, c := range multi.commands {
		if s.handler(c.spec).wholeKeyspace && keyMap.Sharded() {
			staged = true
			continue
		}
		to, keys := keyless, c.spec.RoutingKeys(c.Args)
		if len(keys) > 0 {
			to = keyMap.Near(keys)
		}
		node := keyMap.Node(to)
		if byNode[node] == nil {
			byNode[node] = &nodeWork{to: to, bytes: multi.bytes}
		}
		w := byNode[node]
		w.paid += max(1, len(keys))
		if work, canBeSlow := s.workOf(c.spec, c.Args, keys); canBeSlow {
			w.work = append(w.work, work)
		} else {
			w.arguments += cost.ArgumentTime(c.spec, c.Args)
		}
	}
	return byNode, staged
}

// plain reports whether a command is quick whatever is stored.
func (s *session) plain(spec *command.Spec, args [][]byte) bool {
	return cost.Plain(spec, args) && !s.handler(spec).evaluates && !s.handler(spec).compiles
}

// inSteps returns the reply of a job on the whole keyspace, whose steps are each admitted.
func (s *session) inSteps(step nodetime.Work, job func(*route.Line) []byte) []byte {
	steps := 0
	s.line.Pace = func(keyMap *route.Map, to route.Target) (backend.Timer, []byte) {
		steps++
		step.Continued = steps > shortJob
		w := nodeWork{to: to, work: []nodetime.Work{step}, bytes: math.MaxInt}
		if steps > 1 { // Each later step has a deadline of its own, which starts once it is admitted.
			w.patience, s.line.Late = max(s.policy.Timeout(), stepPatience), 0
		}
		ticket, refusal := s.awaitNode(keyMap, w)
		if ticket == nil {
			return nil, refusal
		}
		return ticket, nil
	}
	defer func() { s.line.Pace = nil }()
	return s.line.Across(job)
}

// awaitNode returns a ticket or an error. It returns neither for a node that the tenant
// has adopted, which is its own, and for one whose commands fail at once.
func (s *session) awaitNode(keyMap *route.Map, w nodeWork) (_ *nodetime.Ticket, refusal []byte) {
	t, node, cluster := s.grant.Tenant, keyMap.Node(w.to), keyMap.Clusters[w.to.Cluster]
	if keyMap.External() || node.Addr == "" || cluster.Down(node.Addr) {
		return nil, nil
	}
	now, late, spare, waited := s.clock(), s.line.Late, max(s.line.Spare(), w.patience), false
	ticket, err := t.NodeTime.Admit(s.ctx, &nodetime.Request{
		Node: node, Shared: cluster.Shared(), Work: w.work, Paid: w.paid, Staged: w.staged, Client: s.info.ID, Behind: s.reader.Buffered() / max(w.bytes, 1),
		Deadline: now.Add(s.policy.Timeout() - late + w.patience), Latest: now.Add(spare), QuickLatest: now.Add(max(spare, s.policy.Timeout()/4)),
		Predict: func(i int) (*cost.Prediction, error) {
			waited = true
			return s.predict(w.work[i], w.stale, late+time.Since(now))
		},
		Pause: func() {
			waited = true
			s.stopJoining()
			s.flush()
		},
	})
	if waited && w.patience == 0 {
		// Waiting for slow work uses up the deadline of the whole batch, as waiting for
		// the quota does. Quick work has only waited for earlier commands to be answered.
		if s.line.Late = late + time.Since(now); err != nil || ticket.Slow() {
			s.batch.paced += time.Since(now)
		}
	}
	if waited {
		s.now = time.Time{}
	}
	if err == nil {
		return ticket, nil
	}
	if refused, ok := errors.AsType[*nodetime.Refusal](err); ok {
		return nil, s.explain(refused, w.work)
	}
	return nil, route.Unsized()
}

var errUnanswered = errors.New("the node did not answer")

// predict asks a command's primary how long the command will take, after the client's
// earlier commands. A read that a replica may serve does without the answer.
func (s *session) predict(w nodetime.Work, stale bool, late time.Duration) (*cost.Prediction, error) {
	s.settle()
	words := make([]string, len(w.Args))
	for i, arg := range w.Args {
		words[i] = string(arg)
	}
	var first []string
	if len(w.Keys) > 0 {
		first = []string{string(w.Keys[0])}
	}
	line := s.grant.Tenant.Housekeeping()
	if line.Late = late + s.policy.Timeout()/4; stale {
		line.Late = s.policy.Timeout()
	}
	reply := line.Across(func(line *route.Line) []byte {
		return line.Do(route.Eval(line.Map().Near(w.Keys), cost.Script(w.Name), first, words...))[0]
	})
	if prediction, ok := cost.ParsePrediction(reply); ok {
		return &prediction, nil
	}
	if route.Unanswered(reply) && !stale {
		return nil, errUnanswered
	}
	return nil, nil
}

// explain counts a refusal, and returns its error.
func (s *session) explain(r *nodetime.Refusal, work []nodetime.Work) []byte {
	switch {
	case r.Cause == nodetime.TooLong && (r.Index < 0 || work[r.Index].Name == "exec"):
		return s.refused(usage.WouldStall, cost.TransactionRefusal(r.Time, s.policy.MaxCommand()))
	case r.Cause == nodetime.TooLong:
		return s.refused(usage.WouldStall, cost.Refusal(work[r.Index].Name, r.Time, s.policy.MaxCommand()))
	case r.Cause == nodetime.Banned:
		return s.refused(usage.WouldStall, resp.Errorf(
			"NOPERM on these keys the command stalled a node that others share, and is refused for %d s more; work on them in smaller parts", r.Time/time.Second+1))
	case r.Cause == nodetime.Backlog:
		return route.Backlogged()
	case r.Cause == nodetime.NoQuota:
		return s.refused(usage.OpsQuota, resp.Errorf(
			"THROTTLED the tenant's slow commands have used up its quota ops_per_second of %d, at %d microseconds of a node's time for an operation; the command did not run, so slow down or raise the quota",
			s.grant.Tenant.Config().Quota.OpsPerSecond, nodetime.PerOperation.Microseconds()))
	}
	return s.refused(usage.NodeShare, resp.Errorf(
		"THROTTLED the tenant's slow commands have had their share of the node's time; the command did not run, so send fewer of them or work on big keys in smaller parts"))
}
