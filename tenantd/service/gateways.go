package service

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/store"
)

// GatewayState says whether a gateway has the latest snapshot.
type GatewayState string

// The states of a gateway. A silent one has stopped polling without hanging up.
const (
	Current GatewayState = "current"
	Behind  GatewayState = "behind"
	Silent  GatewayState = "silent"
)

// Gateway is a gateway process, as of its last poll for a snapshot.
type Gateway struct {
	ID              string       `json:"id" doc:"New at every start."`
	Name            string       `json:"name" doc:"Its host, and the address that it listens on."`
	Pool            string       `json:"pool"`
	State           GatewayState `json:"state" enum:"current,behind,silent"`
	SnapshotVersion int64        `json:"snapshot_version" doc:"What it serves."`
	RegistryVersion int64        `json:"registry_version" doc:"What it should serve."`
	PolledAt        time.Time    `json:"polled_at"`
}

// Gateways lists those that have polled in the last ten minutes and not hung up.
func (s *Service) Gateways(ctx context.Context) (Page[Gateway], error) {
	var gateways []store.Gateway
	version, err := s.Store.Read(ctx, func(r store.Reader) (err error) {
		gateways, err = r.Gateways(ctx)
		return err
	})
	return whole(gateways, func(g store.Gateway) Gateway {
		state := Current
		if !g.Connected {
			state = Silent
		} else if g.Applied < version {
			state = Behind
		}
		return Gateway{g.ID, g.Name, g.Pool, state, g.Applied, version, g.PolledAt.UTC()}
	}), err
}
