package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/tenantd/service"
)

type gatewaysCommand struct {
	connection
	List   listGateways  `cmd:"" help:"List those that run, and those that have died in the last day."`
	Forget forgetGateway `cmd:"" help:"Take one that is lost off the list."`
}

type listGateways struct{}

func (listGateways) Run(ctx context.Context, s *session) error {
	return listWhole(ctx, s, "/v1/gateways", row{"NAME", "POOL", "STATE", "SNAPSHOT", "REGISTRY", "POLLED", "STATUS", "ID"}, func(g service.Gateway) row {
		return row{g.Name, g.Pool, string(g.State), countText(g.SnapshotVersion), countText(g.RegistryVersion), timeText(g.PolledAt), string(g.Status), g.ID}
	})
}

type forgetGateway struct {
	ID name `arg:"" help:"The gateway's id."`
}

func (c *forgetGateway) Run(ctx context.Context, s *session) error {
	return s.remove(ctx, c.ID.under("/v1/gateways"), fmt.Sprintf("Forgot gateway %s.", c.ID))
}
