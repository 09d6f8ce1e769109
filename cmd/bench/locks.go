package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	gatewayPackages = "example.com/leasehold/gateway/"
	goRuntime       = "Go's runtime"
	anyone          = "shared, or not known"
)

// lockOwner says whose lock a function of the gateway takes, by the type that it belongs to.
func lockOwner(function string) string {
	receiver, _, _ := strings.Cut(strings.TrimPrefix(function, gatewayPackages), ").")
	switch strings.Replace(receiver, "(*", "", 1) {
	case "connection.Conn", "connection.inbox", "session.Session":
		return "one connection"
	case "backend.ConnPool", "tenant.Clients", "quota.Shares", "memory.Quota", "hotkey.Tracker", "hitrate.Sampler", "budget.Holder", "periodic.Job":
		return "one tenant"
	}
	return anyone
}

// onRequestPath reports whether a function is a loop, or the root of a coroutine that carries commands or replies.
func onRequestPath(function string) bool {
	return slices.Contains([]string{"loop.(*Loop).run", "connection.(*Conn).serve"}, strings.TrimPrefix(function, gatewayPackages))
}

// locks checks that requests never wait for a lock that tenants share. Several tenants load a gateway
// that has all CPUs. The gateway's mutex and block profiles are reduced to the waits for a lock on the
// request path, and each lock is listed with its owner. A lock that nobody waited for cannot show.
func locks(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	const tenants, each, period = 8, 8, 20 * time.Second
	s, profiles, err := s.withProfiles(host)
	if err != nil {
		return nil, err
	}
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	places, err := p.addTenants(ctx, tenants, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(32 << 20))}})
	if err != nil {
		return nil, err
	}
	gateway := proxy{name: ourSide, places: slices.Repeat(places, each)}
	traffic := standard(1, 20_000).with(func(l *load) { l.own, l.connections = true, tenants*each })
	if err := traffic.fill(ctx, gateway); err != nil {
		return nil, err
	}

	var mutex, block *profile.Profile
	var reading errgroup.Group
	reading.Go(func() (err error) { mutex, err = readProfile(ctx, profiles, "mutex", period); return err })
	reading.Go(func() (err error) { block, err = readProfile(ctx, profiles, "block", period); return err })
	commands := 0
	for began := time.Now(); err == nil && time.Since(began) < period; traffic.pipeline = 17 - traffic.pipeline {
		var sent int
		_, sent, err = traffic.with(func(l *load) { l.requests *= l.pipeline }).turn(ctx, gateway)
		commands += sent
	}
	if err := errors.Join(err, reading.Wait()); err != nil {
		return nil, err
	}
	fmt.Printf("%d commands of %d tenants on %d connections each, at pipeline 1 and 16 in turn\n", commands, tenants, each)
	return slices.Concat(judgeLocks("mutex", mutex), judgeLocks("block", block)), nil
}

// contendedIn returns the function that took the lock of a stack, innermost first, or "" if it has none.
func contendedIn(stack []string) string {
	switch at := slices.IndexFunc(stack, func(f string) bool { return strings.HasPrefix(f, gatewayPackages) }); {
	case !slices.ContainsFunc(stack, onRequestPath):
		return ""
	case strings.HasPrefix(stack[0], "runtime.unlock") || slices.Contains(stack, "sync.(*Pool).pinSlow"):
		return goRuntime
	case !strings.Contains(stack[0], "Mutex)"):
		return "" // a wait for work
	case at > 1 && !strings.HasPrefix(stack[at-1], "sync."):
		return stack[at-1] // a library's
	default:
		return stack[at]
	}
}

// judgeLocks prints a profile's waits for locks on the request path.
func judgeLocks(kind string, p *profile.Profile) []verdict {
	waits := map[string]int64{}
	for _, sample := range p.Sample {
		if function := contendedIn(stackOf(sample)); function != "" {
			waits[function] += sample.Value[0]
		}
	}
	fmt.Printf("\n%-48s %8s  %s\n", "in the "+kind+" profile", "waits", "whose lock")
	var all, shared int64
	for _, function := range slices.Sorted(maps.Keys(waits)) {
		owner := lockOwner(function)
		if all += waits[function]; function == goRuntime {
			owner = "the scheduler's, the heap's or a channel's"
		} else if owner == anyone {
			shared += waits[function]
		}
		fmt.Printf("%-48s %8d  %s\n", strings.TrimPrefix(function, gatewayPackages), waits[function], owner)
	}
	return []verdict{
		{what: "waits for any lock in the " + kind + " profile", value: float64(all), limit: 1, bound: atLeast},
		{what: "waits there for a lock of the gateway's that tenants share", value: float64(shared)},
	}
}
