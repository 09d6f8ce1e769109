package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// advisedSentinels is the fewest that can lose one and still fail over.
const advisedSentinels = 3

// Sentinel is what one Sentinel says about itself and a deployment.
type Sentinel struct {
	engine.SentinelView
	Addr, RunID, Version string
	// Open is true if the Sentinel needs no password.
	Open bool
}

// ReadSentinel asks the Sentinel at addr, through client, about the primary
// that it monitors as name.
func ReadSentinel(ctx context.Context, client valkey.Client, addr, name string) (s Sentinel, err error) {
	info, err := client.Do(ctx, client.B().Info().Section("server").Build()).ToString()
	if err != nil {
		return s, fmt.Errorf("INFO: %w", err)
	}
	self := parseInfo(info)
	if !self.sentinel {
		return s, addrsProblem("the server is not a Sentinel; with sentinel, addrs lists the Sentinels and not the nodes")
	}
	s.Addr, s.RunID, s.Version = addr, self.RunID, self.Version
	if s.SentinelView, err = engine.AskSentinel(ctx, client, name); err != nil {
		if strings.Contains(err.Error(), "No such master") {
			err = Problem{"sentinel.name", fmt.Sprintf("the Sentinel monitors no primary named %q; SENTINEL PRIMARIES lists the names", name)}
		}
		return s, err
	}
	s.Open, err = defaultUserIsOpen(ctx, client)
	return s, err
}

// CheckSentinels adds warnings about the Sentinels that answer. registered is how many the cluster's
// registration lists.
func CheckSentinels(sentinels []Sentinel, registered int, warnings *Findings) {
	for _, s := range sentinels {
		if s.Open {
			warnings.add(s.Addr, "the Sentinel needs no password; give it one, or anyone can point tenantd and the gateways at another server")
		}
		switch {
		case s.Sentinels > registered:
			warnings.add(s.Addr, "the Sentinel knows %d Sentinels, and addrs lists %d; list them all, since no other is asked", s.Sentinels, registered)
		case s.Sentinels < advisedSentinels:
			warnings.add(s.Addr, "the Sentinel knows of too few others; run %d, or losing one prevents a failover", advisedSentinels)
		}
		if !s.Quorate {
			warnings.add(s.Addr, "the Sentinel hears from too few others to fail over; see SENTINEL CKQUORUM")
		}
	}
}

// InspectMonitored is Inspect for the standalone deployment that the Sentinels
// at addrs monitor as name.
func InspectMonitored(ctx context.Context, nodes, sentinels engine.Access, name string, addrs []string) Deployment {
	found, failures := make([]Sentinel, len(addrs)), make([]Problem, len(addrs))
	Each(addrs, func(i int, addr string) {
		var err error
		if found[i], err = inspectSentinel(ctx, sentinels, addr, name); err != nil {
			failures[i] = diagnose(ctx, err, sentinels, addr, Problem{"sentinel.password", "the Sentinel refuses sentinel.username and sentinel.password"})
		}
	})

	var problems, warnings, advisories Findings
	var members []string
	for i, s := range found {
		switch {
		case failures[i] != Problem{}:
			problems.record(addrs[i], failures[i])
		case slices.ContainsFunc(found[:i], func(other Sentinel) bool { return other.RunID == s.RunID }):
			problems.add(s.Addr, "the Sentinel is listed twice")
		case len(members) > 0 && s.Primary != members[0]:
			problems.add(s.Addr, "the Sentinel names %s as the primary, and another names %s; try again once they agree", s.Primary, members[0])
		default:
			members = append(append(members, s.Primary), s.Others...)
		}
	}
	if list := problems.problems(); len(list) > 0 {
		return Deployment{Problems: list}
	}
	d := Inspect(ctx, nodes, snapshot.KindStandalone, members)
	if len(d.Problems) == 0 {
		for _, s := range found {
			if !slices.ContainsFunc(d.Members, func(m Member) bool { return m.Addr == s.Primary && m.Primary }) {
				problems.add(s.Addr, "the Sentinel names %s as the primary, which is a replica; try again once they agree", s.Primary)
			} else if s.Down {
				problems.add(s.Addr, "the Sentinel does not hear from primary %s; check its auth-user and auth-pass", s.Primary)
			}
		}
	}
	CheckSentinels(found, len(addrs), &warnings)
	for _, s := range found {
		adviseUpgrade(s.Addr, s.Version, &advisories)
	}
	d.Sentinels, d.Advisories = found, append(d.Advisories, advisories.List()...)
	d.Problems, d.Warnings = append(d.Problems, problems.problems()...), append(d.Warnings, warnings.List()...)
	return d
}

func inspectSentinel(ctx context.Context, access engine.Access, addr, name string) (s Sentinel, err error) {
	err = Visit(ctx, access, addr, func(ctx context.Context, client valkey.Client) (err error) {
		if s, err = ReadSentinel(ctx, client, addr, name); err != nil {
			return err
		}
		if !pinsDatabases(s.Version) {
			return addrsProblem("the Sentinel is %s; run Valkey 9.1 or later", Node{Version: s.Version}.product())
		}
		denied, err := deniedCommands(ctx, client, access.User.Name,
			append(userCommands(), []string{"SENTINEL", "FLUSHCONFIG"}, []string{"SENTINEL", "FAILOVER", name}))
		if len(denied) > 0 {
			return Problem{"sentinel.username", fmt.Sprintf("the user may not run %s; %s", strings.Join(denied, ", "), adminAdvice)}
		}
		return err
	})
	return s, err
}
