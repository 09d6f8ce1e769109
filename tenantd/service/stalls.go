package service

import (
	"context"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
)

// SlowCommand is a command that a node found slow.
type SlowCommand struct {
	At         time.Time `json:"at"`
	Command    string    `json:"command"`
	DurationMS float64   `json:"duration_ms" doc:"The time for which the node ran it."`
	Remedy     string    `json:"remedy"`
	// Key is the first of its keys, and empty if it has none.
	Key
}

// SlowCommands lists a tenant's latest slow commands, newest first.
func (s *Service) SlowCommands(ctx context.Context, name string) (Page[SlowCommand], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[SlowCommand]{}, err
	}
	commands, err := s.Store.SlowCommands(ctx, tenant.ID)
	return whole(commands, func(c store.SlowCommand) SlowCommand {
		return SlowCommand{c.At.UTC(), c.Command, milliseconds(time.Duration(c.Microseconds) * time.Microsecond), slowRemedy(strings.ToLower(c.Command)), presentKey(c.Key, c.KeyCut)}
	}), err
}

// RunawayScript is the last time that a script kept a node from serving others.
type RunawayScript struct {
	At      time.Time     `json:"at"`
	SHA     string        `json:"sha"`
	Cluster string        `json:"cluster"`
	Node    string        `json:"node" doc:"Hidden from teams."`
	Outcome store.Outcome `json:"outcome" enum:"killed,pending,ended,unconfirmed,failed_over,needs_restart"`
}

// RunawayScripts lists a tenant's runaway scripts, newest first.
func (s *Service) RunawayScripts(ctx context.Context, name string) (Page[RunawayScript], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[RunawayScript]{}, err
	}
	runaways, err := s.Store.Runaways(ctx, tenant.ID)
	return whole(runaways, func(r store.Runaway) RunawayScript {
		return RunawayScript{r.At.UTC(), r.SHA, r.Cluster, callerOf(ctx).node(r.Node), r.Outcome}
	}), err
}
