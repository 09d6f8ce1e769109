package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type gatewaysCommand struct {
	connection
	List   listGateways  `cmd:"" help:"List those that run, and those that have died in the last day."`
	Forget forgetGateway `cmd:"" help:"Take one that is lost off the list."`
}

type listGateways struct{}

func (listGateways) Run(ctx context.Context, s *session) error {
	gateways, err := s.client.ListGateways(ctx)
	return show(s, gateways, err, pageRows(row{"NAME", "POOL", "STATE", "SNAPSHOT", "REGISTRY", "POLLED", "STATUS", "ID"}, func(g api.Gateway) row {
		return row{g.Name, g.Pool, string(g.State), countText(g.SnapshotVersion), countText(g.RegistryVersion), timeText(g.PolledAt), string(g.Status), g.ID}
	}))
}

type forgetGateway struct {
	ID name `arg:"" help:"The gateway's id."`
}

func (c *forgetGateway) Run(ctx context.Context, s *session) error {
	err := s.client.ForgetGateway(ctx, string(c.ID))
	return s.confirm(err, fmt.Sprintf("Forgot gateway %s.", c.ID))
}
