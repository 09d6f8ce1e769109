package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/store"
)

// GatewayState says whether a gateway has the latest snapshot.
type GatewayState string

// The states of a gateway. A silent one has stopped polling.
const (
	Current GatewayState = "current"
	Behind  GatewayState = "behind"
	Silent  GatewayState = "silent"
)

// Gateway is a gateway process, as it was last heard of.
type Gateway struct {
	ID              string              `json:"id" doc:"New at every start."`
	Name            string              `json:"name" doc:"Its host, and the address that it listens on."`
	Pool            string              `json:"pool"`
	Status          store.GatewayStatus `json:"status" enum:"serving,silent,draining,lost" doc:"Whether it is alive."`
	Replaced        bool                `json:"replaced,omitempty" doc:"It is lost, and another has joined its pool since."`
	State           GatewayState        `json:"state" enum:"current,behind,silent" doc:"Whether it follows the registry."`
	SnapshotVersion int64               `json:"snapshot_version" doc:"What it serves."`
	RegistryVersion int64               `json:"registry_version" doc:"What it should serve."`
	PolledAt        time.Time           `json:"polled_at"`
	HeardAt         time.Time           `json:"heard_at" doc:"Its last sign of life."`
}

// Gateways lists those that run, and those that have died in the last day without draining.
func (s *Service) Gateways(ctx context.Context) (Page[Gateway], error) {
	var gateways []store.Gateway
	version, err := s.Store.Read(ctx, func(r store.Reader) (err error) {
		gateways, err = r.Gateways(ctx)
		return err
	})
	replaced := health.Replaced(gateways)
	return whole(gateways, func(g store.Gateway) Gateway {
		state := Current
		if !g.Connected {
			state = Silent
		} else if g.Applied < version {
			state = Behind
		}
		return Gateway{g.ID, g.Name, g.Pool, g.Status, replaced[g.ID], state, g.Applied, version, g.PolledAt.UTC(), g.HeardAt.UTC()}
	}), err
}

// ForgetGateway takes one that has died off the list.
func (s *Service) ForgetGateway(ctx context.Context, id string) error {
	return s.write(ctx, func(tx store.Tx) error {
		g, err := tx.Gateway(ctx, store.Storable(id))
		switch {
		case errors.Is(err, store.ErrNotFound):
			return refuse(NotFound, "there is no gateway with the id %.80q", id)
		case err != nil:
			return err
		case g.Status.Alive():
			return refuse(Conflict, "gateway %s is %s; one that is stopped with SIGTERM leaves the list by itself", g.Name, g.Status)
		}
		type forgotten struct {
			Name string `json:"name"`
			Pool string `json:"pool"`
		}
		return cmp.Or(tx.ForgetGateway(ctx, id), audit(ctx, tx, store.Change{Action: "gateway.forget", Subject: "gateway/" + id, Before: forgotten{g.Name, g.Pool}}))
	})
}

// RecordHeartbeat stores what a gateway says of itself. It asks nobody's permission.
func (s *Service) RecordHeartbeat(ctx context.Context, h snapshot.Heartbeat) error {
	if !ValidGatewayID(h.Name) {
		h.Name = h.Gateway
	}
	valid := ValidGatewayID(h.Gateway) && ValidGatewayID(h.Pool)
	for cluster, nodes := range h.Unreachable {
		valid = valid && validName(cluster) && !slices.ContainsFunc(nodes, func(addr string) bool { return !ValidGatewayID(addr) })
	}
	if !valid {
		return refuse(Invalid, "the gateway, its pool and each node must be 1 to 300 printable ASCII characters, and each cluster a name")
	}
	return s.Store.RecordHeartbeat(ctx, h)
}
