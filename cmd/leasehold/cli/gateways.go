package cli

import (
	"context"

	"example.com/leasehold/tenantd/service"
)

type gatewaysCommand struct {
	connection
	List listGateways `cmd:"" help:"List those that have asked for a snapshot in the last ten minutes."`
}

type listGateways struct{}

func (listGateways) Run(ctx context.Context, s *session) error {
	return listWhole(ctx, s, "/v1/gateways", row{"NAME", "POOL", "STATE", "SNAPSHOT", "REGISTRY", "POLLED"}, func(g service.Gateway) row {
		return row{g.Name, g.Pool, string(g.State), countText(g.SnapshotVersion), countText(g.RegistryVersion), timeText(g.PolledAt)}
	})
}
