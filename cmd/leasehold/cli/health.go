package cli

import (
	"context"
	"fmt"
	"strings"

	"example.com/leasehold/tenantd/api"
)

type healthCommand struct {
	connection
	Team string `predictor:"team" placeholder:"TEAM" help:"Only this team's tenants."`
}

func (c *healthCommand) Run(ctx context.Context, s *session) error {
	overview, err := s.client.GetHealth(ctx, api.TeamFilter{Team: c.Team})
	return show(s, overview, err, func(o api.Overview) []table {
		n := o.Tenants
		tables := []table{sentence(fmt.Sprintf("Tenants: %d ok, %d limited, %d degraded, %d down.", n.OK, n.Limited, n.Degraded, n.Down))}
		for _, p := range o.Problems {
			tables = append(tables, append(describeReason(p.Reason), row{"tenants", strings.Join(p.Tenants, ",")}))
		}
		return tables
	})
}

func describeHealth(h api.Health) (tables []table) {
	for _, r := range h.Reasons {
		tables = append(tables, describeReason(r))
	}
	return tables
}

func describeReason(r api.Reason) table {
	described := table{{string(r.Status), r.Cause}, {"remedy", r.Remedy}}
	if !r.Since.IsZero() {
		described = append(described, row{"since", timeText(r.Since)})
	}
	return described
}
