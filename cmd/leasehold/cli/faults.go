package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

type faultsCommand struct {
	connection
	List   listFaults  `cmd:"" help:"List the fault rules that have not expired."`
	Create createFault `cmd:"" help:"Harm the commands that match every part of a scope."`
	Delete deleteFault `cmd:"" help:"End a fault rule early."`
}

type listFaults struct{}

func (listFaults) Run(ctx context.Context, s *session) error {
	all, err := api.All(func(page api.PageRequest) (api.Page[api.Fault], error) {
		return s.client.ListFaults(ctx, page)
	})
	return showList(s, all, err, row{"ID", "KIND", "PERCENT", "EXPIRES", "SCOPE"}, func(f api.Fault) row {
		return row{f.ID, harmText(f), fmt.Sprint(f.Percent), timeText(f.ExpiresAt), f.Summary()}
	})
}

type scopeFlags struct {
	Tenant  string `placeholder:"NAME" help:"Only this tenant's commands. A team must give one of its own."`
	Cluster string `placeholder:"NAME" help:"Only commands for this cluster."`
	Node    string `placeholder:"HOST:PORT" help:"Only commands for this node."`
	Zone    string `placeholder:"ZONE" help:"Only commands for nodes in this zone."`
	Rack    string `placeholder:"RACK" help:"Only commands for nodes in this rack."`
	Command string `placeholder:"NAME" help:"Only this command, such as get."`
}

type createFault struct {
	Kind     snapshot.FaultKind `arg:"" help:"latency, error or outage."`
	Duration seconds            `required:"" placeholder:"TIME" help:"How long the rule lasts, such as 90s."`
	Latency  milliseconds       `placeholder:"TIME" help:"The delay for kind latency, such as 250ms."`
	Percent  *float64           `placeholder:"N" help:"The share of matching commands to harm (default: 100)."`
	scopeFlags
}

func (c *createFault) Run(ctx context.Context, s *session) error {
	if c.Percent != nil && (math.IsNaN(*c.Percent) || math.IsInf(*c.Percent, 0)) { // JSON cannot carry these
		return fmt.Errorf("--percent must be above 0 and at most 100, not %v", *c.Percent)
	}
	request := api.NewFault{
		Kind: c.Kind, DurationSeconds: int64(c.Duration), LatencyMS: int64(c.Latency), Percent: c.Percent, FaultScope: api.FaultScope(c.scopeFlags),
	}
	fault, err := s.client.CreateFault(ctx, request)
	return show(s, fault, err, func(f api.Fault) []table {
		return []table{{
			{"fault", f.ID},
			{"kind", harmText(f)},
			{"percent", fmt.Sprint(f.Percent)},
			{"scope", f.Summary()},
			{"expires", timeText(f.ExpiresAt)},
		}}
	})
}

type deleteFault struct {
	ID name `arg:"" help:"The rule's id, as list shows it."`
}

func (c *deleteFault) Run(ctx context.Context, s *session) error {
	err := s.client.DeleteFault(ctx, string(c.ID))
	return s.confirm(err, fmt.Sprintf("Ended fault rule %s.", c.ID))
}

func harmText(f api.Fault) string {
	if f.Kind == snapshot.FaultLatency {
		return fmt.Sprintf("%s %s", f.Kind, time.Duration(f.LatencyMS)*time.Millisecond)
	}
	return string(f.Kind)
}
