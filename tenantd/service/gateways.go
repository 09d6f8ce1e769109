package service

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/store"
)

// Gateway is a gateway process, as of its last poll for a snapshot.
type Gateway struct {
	ID              string    `json:"id" doc:"New at every start."`
	Name            string    `json:"name" doc:"Its host, and the address that it listens on."`
	Pool            string    `json:"pool"`
	State           string    `json:"state" enum:"current,behind,silent"`
	SnapshotVersion int64     `json:"snapshot_version" doc:"What it serves."`
	RegistryVersion int64     `json:"registry_version" doc:"What it should serve."`
	PolledAt        time.Time `json:"polled_at"`
}

// Gateways lists those that have polled in the last ten minutes and not hung up.
func (s *Service) Gateways(ctx context.Context) (Page[Gateway], error) {
	var gateways []store.Gateway
	version, err := s.Store.Read(ctx, func(r store.Reader) (err error) {
		gateways, err = r.Gateways(ctx)
		return err
	})
	return whole(gateways, func(g store.Gateway) Gateway {
		state := "current"
		if !g.Connected {
			state = "silent"
		} else if g.Applied < version {
			state = "behind"
		}
		return Gateway{g.ID, g.Name, g.Pool, state, g.Applied, version, g.PolledAt.UTC()}
	}), err
}
