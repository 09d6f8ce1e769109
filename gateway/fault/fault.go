// Package fault decides which commands are harmed on purpose. With no rule for a
// tenant, all that its commands pay is one atomic load.
package fault

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/snapshot"
)

// Injector holds one tenant's rules. The zero value has none. It is safe for
// concurrent use.
type Injector struct {
	rules    atomic.Pointer[[]snapshot.Fault]
	injected atomic.Int64
	held     delayedReplies
}

// Follow replaces the rules by those of faults that can concern a tenant.
func (in *Injector) Follow(faults []snapshot.Fault, tenant *snapshot.Tenant) {
	var rules []snapshot.Fault
	for _, f := range faults {
		if (f.Tenant == 0 || f.Tenant == tenant.ID) && (f.Cluster == "" || tenant.Placement.Index(f.Cluster) >= 0) {
			rules = append(rules, f)
		}
	}
	in.held.follow(slices.ContainsFunc(rules, func(f snapshot.Fault) bool { return f.Kind == snapshot.FaultLatency }))
	if len(rules) == 0 {
		in.rules.Store(nil)
	} else {
		in.rules.Store(&rules)
	}
}

// Active reports whether there may be any rule. in may be nil.
func (in *Injector) Active() bool { return in != nil && in.rules.Load() != nil }

// Injected returns the number of commands that have been harmed.
func (in *Injector) Injected() int64 { return in.injected.Load() }

// Subject is a command on its way to a node.
type Subject struct {
	Command, Cluster string
	Node             snapshot.NodeLabel
}

// Harm is what to do to a command.
type Harm struct {
	// Refusal is the rule that keeps the command from running, or nil. An outage
	// comes before an error, since a node that is down gives none.
	Refusal *snapshot.Fault
	// Latency is the longest delay of any rule that applies.
	Latency time.Duration
}

// Draw returns the harm for one command.
func (in *Injector) Draw(now time.Time, s Subject) (harm Harm) {
	in.each(now, s, func(rule *snapshot.Fault) {
		switch {
		case rand.Float64()*100 >= rule.Percent:
		case rule.Kind == snapshot.FaultLatency:
			harm.Latency = max(harm.Latency, time.Duration(rule.LatencyMS)*time.Millisecond)
		case rule.Kind == snapshot.FaultOutage, rule.Kind == snapshot.FaultError && harm.Refusal == nil:
			harm.Refusal = rule
		}
	})
	if harm != (Harm{}) {
		in.injected.Add(1)
	}
	return harm
}

// Down reports whether a whole outage covers the subject, so that a read should
// go to another node if it can.
func (in *Injector) Down(now time.Time, s Subject) (down bool) {
	in.each(now, s, func(rule *snapshot.Fault) { down = down || rule.Kind == snapshot.FaultOutage && rule.Percent >= 100 })
	return down
}

func (in *Injector) each(now time.Time, s Subject, visit func(*snapshot.Fault)) {
	rules := in.rules.Load()
	if rules == nil {
		return
	}
	container, _, _ := strings.Cut(s.Command, "|")
	live := false
	for i := range *rules {
		rule := &(*rules)[i]
		if !now.Before(rule.ExpiresAt) {
			continue
		}
		live = true
		if rule.CoversNode(s.Cluster, s.Node) && (rule.Command == "" || rule.Command == s.Command || rule.Command == container) {
			visit(rule)
		}
	}
	if !live {
		in.rules.CompareAndSwap(rules, nil)
	}
}
