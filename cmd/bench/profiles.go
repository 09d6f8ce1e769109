package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// withProfiles returns settings for one gateway that serves Go's profiles at addr.
func (s settings) withProfiles(host *devstack.Host) (_ settings, addr string, err error) {
	port, err := host.ReservePorts(1)
	addr = devstack.Addr(port)
	s.GatewayFlag = append(slices.Clone(s.GatewayFlag), "--pprof-listen="+addr)
	return s, addr, err
}

// readProfile returns what happens during the next period.
func readProfile(ctx context.Context, addr, kind string, period time.Duration) (*profile.Profile, error) {
	return fetchProfile(ctx, fmt.Sprintf("http://%s/debug/pprof/%s?seconds=%.0f", addr, kind, period.Seconds()))
}

// readHeap returns the heap as it is after a collection.
func readHeap(ctx context.Context, addr string) (*profile.Profile, error) {
	return fetchProfile(ctx, "http://"+addr+"/debug/pprof/heap?gc=1")
}

func fetchProfile(ctx context.Context, url string) (*profile.Profile, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return profile.Parse(response.Body)
}

// stackOf returns a sample's functions, innermost first, with those that were inlined.
func stackOf(sample *profile.Sample) (stack []string) {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			stack = append(stack, line.Function.Name)
		}
	}
	return stack
}
