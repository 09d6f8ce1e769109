package fault_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/internal/snapshot"
)

var (
	now     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	expiry  = now.Add(time.Minute)
	subject = fault.Subject{Command: "xinfo|stream", Cluster: "alpha", Node: snapshot.NodeLabel{Addr: "n:1", Zone: "east", Rack: "r1"}}
)

// following returns the injector of tenant 7, on alpha and beta. By default a
// rule is a whole outage until expiry.
func following(rules ...snapshot.Fault) *fault.Injector {
	for i := range rules {
		rule := &rules[i]
		if rule.Kind == "" {
			rule.Kind = snapshot.FaultOutage
		}
		if rule.Percent == 0 {
			rule.Percent = 100
		}
		if rule.ExpiresAt.IsZero() {
			rule.ExpiresAt = expiry
		}
	}
	in := new(fault.Injector)
	in.Follow(rules, &snapshot.Tenant{ID: 7, Placement: snapshot.Placement{Databases: []snapshot.Database{{Cluster: "alpha"}, {Cluster: "beta"}}}})
	return in
}

func TestEveryPartOfAScopeMustMatch(t *testing.T) {
	for rule, want := range map[snapshot.Fault]bool{
		{Tenant: 7}: true, {Tenant: 8}: false,
		{Cluster: "alpha"}: true, {Cluster: "beta"}: false,
		{Node: "n:1"}: true, {Node: "n:2"}: false,
		{Zone: "east"}: true, {Zone: "west"}: false,
		{Rack: "r1"}: true, {Rack: "r2"}: false,
		{Command: "xinfo|stream"}: true, {Command: "xinfo"}: true, {Command: "xinfo|groups"}: false, {Command: "stream"}: false,
		{Tenant: 7, Zone: "east", Rack: "r1"}: true, {Tenant: 7, Zone: "east", Rack: "r2"}: false,
	} {
		in := following(rule)
		if refused, down := in.Draw(now, subject).Refusal != nil, in.Down(now, subject); refused != want || down != want {
			t.Errorf("%+v: refused %t and down %t, want %t", rule, refused, down, want)
		}
	}
}

func TestRulesForOthersLeaveATenantInactive(t *testing.T) {
	var none *fault.Injector
	if none.Active() || following().Active() || following(snapshot.Fault{Tenant: 8}, snapshot.Fault{Cluster: "gamma"}).Active() {
		t.Error("a tenant that no rule concerns is active")
	}
	in := following(snapshot.Fault{Tenant: 7})
	if !in.Active() {
		t.Error("a tenant with a rule is not active")
	}
	if in.Follow(nil, &snapshot.Tenant{ID: 7}); in.Active() {
		t.Error("a tenant is active after its rule was deleted")
	}
}

func TestEachRuleEndsAtItsOwnExpiry(t *testing.T) {
	later := expiry.Add(time.Minute)
	in := following(snapshot.Fault{}, snapshot.Fault{Kind: snapshot.FaultLatency, LatencyMS: 5, ExpiresAt: later})
	if harm := in.Draw(expiry.Add(-1), subject); harm.Refusal == nil {
		t.Error("a rule ended early")
	}
	if harm := in.Draw(expiry, subject); harm != (fault.Harm{Latency: 5 * time.Millisecond}) || in.Down(expiry, subject) {
		t.Errorf("got %+v, want only the latency", harm)
	}
	if harm := in.Draw(later, subject); harm != (fault.Harm{}) || in.Active() || in.Injected() != 2 {
		t.Errorf("got %+v, active %t, %d injected; want no harm, inactive, 2", harm, in.Active(), in.Injected())
	}
}

func TestOverlappingRulesGiveTheWorstOfEach(t *testing.T) {
	latency := func(ms int64) snapshot.Fault { return snapshot.Fault{Kind: snapshot.FaultLatency, LatencyMS: ms} }
	failure := snapshot.Fault{Kind: snapshot.FaultError}
	harm := following(latency(10), failure, latency(30), snapshot.Fault{ID: "down"}, latency(20), failure).Draw(now, subject)
	if harm.Latency != 30*time.Millisecond || harm.Refusal.ID != "down" {
		t.Errorf("got %v and %+v, want 30ms and the outage", harm.Latency, harm.Refusal)
	}
}

func TestHoldEndsAfterItsDelayOrWithTheLastLatencyRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule, tenant := snapshot.Fault{Kind: snapshot.FaultLatency}, &snapshot.Tenant{ID: 7}
		in, start := following(rule, rule), time.Now()
		type ending struct {
			after time.Duration
			early bool
		}
		endings := make(chan ending)
		hold := func(delay time.Duration) {
			in.Hold(delay, func(early bool) { endings <- ending{time.Since(start), early} })
		}
		hold(time.Second)
		hold(time.Hour)
		in.Follow([]snapshot.Fault{rule}, tenant)
		got := []ending{<-endings}
		in.Follow([]snapshot.Fault{{Kind: snapshot.FaultError}}, tenant)
		hold(time.Hour)
		got = append(got, <-endings, <-endings)
		if want := []ending{{time.Second, false}, {time.Second, true}, {time.Second, true}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestOnlyAWholeOutageMakesANodeDown(t *testing.T) {
	in := following(snapshot.Fault{Percent: 99}, snapshot.Fault{Kind: snapshot.FaultError}, snapshot.Fault{Kind: snapshot.FaultLatency, LatencyMS: 1})
	if in.Down(now, subject) {
		t.Error("the node is down")
	}
}

func TestKindFromANewerTenantdDoesNoHarm(t *testing.T) {
	if harm := following(snapshot.Fault{Kind: "corrupt"}).Draw(now, subject); harm != (fault.Harm{}) {
		t.Errorf("got %+v", harm)
	}
}

func TestPercentIsTheShareHarmed(t *testing.T) {
	// Each range is over six standard deviations either way.
	for percent, want := range map[float64][2]int64{0.5: {360, 640}, 25: {24_100, 25_900}, 100: {100_000, 100_000}} {
		in := following(snapshot.Fault{Percent: percent})
		var refused int64
		for range 100_000 {
			if in.Draw(now, subject).Refusal != nil {
				refused++
			}
		}
		if refused < want[0] || refused > want[1] || in.Injected() != refused {
			t.Errorf("%v%%: %d refused and %d counted, want within %v", percent, refused, in.Injected(), want)
		}
	}
}

func TestDrawAllocatesNothing(t *testing.T) {
	in := following(snapshot.Fault{Zone: "east"}, snapshot.Fault{Zone: "west"})
	if n := testing.AllocsPerRun(100, func() { in.Draw(now, subject) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
