package admission

import (
	"errors"
	"time"

	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/usage"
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
	// digested are the keys of a transaction or a split command whose digests are taken for tracking.
	digested [][]byte
	// staged is as in nodetime.Request, and stale says that a replica may serve it.
	staged, stale bool
	// split says that the work is one part of a transaction, whose other parts run even if this one fails.
	split bool
	// patience, if not 0, is how long it may wait, apart from its deadline.
	patience time.Duration
}

// awaitNode waits until a node may be given some slow work, and returns a ticket or an error. It returns neither if the
// node is an adopted one, which no other tenant uses, or if the work is part of a split transaction and its node is
// down.
func awaitNode(s *session.Session, keyMap *route.Map, w nodeWork) (_ *nodetime.Ticket, refused *refusal.Error) {
	t, node, cluster := s.Tenant, keyMap.Node(w.to), keyMap.Clusters[w.to.Cluster]
	switch down := cluster.Refuses(node.Addr); {
	case keyMap.External() || node.Addr == "" || down && w.split:
		return nil, nil
	case down && w.stale: // It must not queue behind the work that the primary will never answer.
		node.Addr = "replicas of " + node.Addr
	case down: // If it went on without a ticket, a replica could take over just in time to run it.
		cluster.Refused(node.Addr)
		return nil, route.Unreachable()
	}
	now, late, spare, waited := time.Now(), s.Router.Late, max(s.Router.Spare(), w.patience), false
	logged := s.Request.MaybeSlow()
	request := &nodetime.Request{
		TimeObserver: logged,
		Node:         node, Shared: cluster.Shared(), Work: w.work, Paid: w.paid, Staged: w.staged, Client: s.ID(), Pipelined: s.Conn.Buffered() / max(w.bytes, 1),
		Deadline: now.Add(s.Policy.Timeout() - late + w.patience), Latest: now.Add(spare), QuickLatest: now.Add(max(spare, s.Policy.Timeout()/4)),
		Predict: func(i int) (*cost.Prediction, error) {
			waited = true
			return predict(s, w.work[i], w.stale, late+time.Since(now))
		},
		Recovered: func() time.Time { return keyMap.Recovered(w.to) },
		Wait: func(wait func()) {
			waited = true
			s.LowerSubscribeBarrier()
			s.Block(session.Free, wait)
		},
	}
	ticket, err := t.NodeTime.Admit(s.Conn.Context(), request)
	s.HeldUp(usage.OpsQuota, request.ForQuota)
	s.HeldUp(usage.NodeShare, request.ForTimeSlice)
	if waited && w.patience == 0 {
		// Waiting for a turn or for bans uses up the deadline of the whole batch, as waiting for
		// the quota does. Quick work has only waited for earlier commands to be answered.
		s.Router.Late = late + time.Since(now)
		if err != nil || ticket.HeldBack() {
			s.Batch.Waited += time.Since(now)
		}
	}
	if err == nil {
		logged.Hold()
		return ticket, nil
	}
	if refused, ok := errors.AsType[*nodetime.Refusal](err); ok {
		return nil, explain(s, refused, w.work)
	}
	return nil, route.Unsized()
}

var errUnanswered = errors.New("the node did not answer")

// predict asks a command's primary how long the command will take, after the client's
// earlier commands. A read that a replica may serve does without the answer.
func predict(s *session.Session, w nodetime.Work, stale bool, late time.Duration) (*cost.Prediction, error) {
	s.Drain()
	words := make([]string, len(w.Args))
	for i, arg := range w.Args {
		words[i] = string(arg)
	}
	var first []string
	if len(w.Keys) > 0 {
		first = []string{string(w.Keys[0])}
	}
	router := s.Housekeeping()
	router.Database, router.Late = w.Database, late+s.Policy.Timeout()/4
	if stale {
		router.Late = s.Policy.Timeout()
	}
	reply := router.Across(func(router *route.Router) []byte {
		return router.Do(route.Eval(router.Map().Near(w.Keys), cost.Script(w.Name), first, words...))[0]
	})
	if prediction, ok := cost.ParsePrediction(reply); ok {
		return &prediction, nil
	}
	if route.Unanswered(reply) && !stale {
		return nil, errUnanswered
	}
	return nil, nil
}

// explain returns the client's error for work that was not admitted.
func explain(s *session.Session, r *nodetime.Refusal, work []nodetime.Work) *refusal.Error {
	switch {
	case r.Cause == nodetime.TooLong && (r.Index < 0 || work[r.Index].Name == argumentWork):
		return cost.TransactionRefusal(r.Time, s.Policy.MaxCommand())
	case r.Cause == nodetime.TooLong:
		return cost.Refusal(work[r.Index].Name, r.Time, s.Policy.MaxCommand())
	case r.Cause == nodetime.Banned:
		return refusal.By(usage.WouldStall, refusal.NoPerm,
			"on these keys the command stalled a node that others share, and is refused for %d s more; work on them in smaller parts", r.Time/time.Second+1)
	case r.Cause == nodetime.Backlog:
		return route.Backlogged()
	case r.Cause == nodetime.JustRecovered:
		return route.JustRecovered()
	case r.Cause == nodetime.NoQuota:
		return refusal.By(usage.OpsQuota, refusal.Throttled,
			"the tenant's slow commands have used up its quota ops_per_second of %d, at %d microseconds of a node's time for an operation; the command did not run, so slow down or raise the quota",
			s.Tenant.Config().Quota.OpsPerSecond, nodetime.PerOperation.Microseconds())
	}
	return refusal.By(usage.NodeShare, refusal.Throttled,
		"the tenant's slow commands have had their share of the node's time; the command did not run, so send fewer of them or work on big keys in smaller parts")
}
