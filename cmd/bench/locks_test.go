package main

import (
	"testing"

	"github.com/google/pprof/profile"
)

func TestOnlyLocksThatTenantsShareOnTheRequestPathCount(t *testing.T) {
	const lock, session = "sync.(*Mutex).Lock", gatewayPackages + "connection.(*Conn).serve"
	for _, c := range []struct {
		stack  []string
		shared float64
	}{
		{[]string{lock, gatewayPackages + "quota.(*Shares).Take", session}, 0},
		{[]string{"runtime.chanrecv1", gatewayPackages + "backend.(*Cluster).Refresh", session}, 0},
		{[]string{lock, gatewayPackages + "backend.(*Cluster).health", gatewayPackages + "periodic.(*Job).run"}, 0},
		{[]string{lock, gatewayPackages + "backend.(*Cluster).health", session}, 3},
		{[]string{"sync.(*RWMutex).RLock", "prometheus.(*metricMap).get", gatewayPackages + "session.(*Request).complete", session}, 3},
	} {
		location := new(profile.Location)
		for _, name := range c.stack {
			location.Line = append(location.Line, profile.Line{Function: &profile.Function{Name: name}})
		}
		p := &profile.Profile{Sample: []*profile.Sample{{Location: []*profile.Location{location}, Value: []int64{3}}}}
		if got := judgeLocks("made-up", p)[1].value; got != c.shared {
			t.Errorf("%v: got %v shared waits, want %v", c.stack, got, c.shared)
		}
	}
}
