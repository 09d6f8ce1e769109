// Package gateways keeps the list of gateways and their pools, and takes in their heartbeats and usage reports.
package gateways

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on gateways and pools.
type Service struct {
	*commit.Writer
	Provisioner *provision.Provisioner
	// GatewayURL is the address of the default pool, unless an admin has given that pool another.
	GatewayURL *url.URL
}

// List returns the gateways that are running, and those that died without draining within store.KeepGateways.
func (s *Service) List(ctx context.Context) (api.Page[api.Gateway], error) {
	var gateways []store.Gateway
	version, err := s.Store.Read(ctx, func(r store.Reader) (err error) {
		gateways, err = r.Gateways(ctx)
		return err
	})
	replaced := health.Replaced(gateways)
	return present.Whole(gateways, func(g store.Gateway) api.Gateway {
		state := api.GatewayCurrent
		if !g.Connected {
			state = api.GatewayNotPolling
		} else if g.Applied < version {
			state = api.GatewayBehind
		}
		return api.Gateway{
			ID: g.ID, Name: g.Name, Pool: g.Pool, Status: g.Status, Replaced: replaced[g.ID], State: state, SnapshotVersion: g.Applied,
			RegistryVersion: version, PolledAt: g.PolledAt.UTC(), HeardAt: g.HeardAt.UTC(),
		}
	}), err
}

// Forget takes a gateway that has died off the list.
func (s *Service) Forget(ctx context.Context, id string) error {
	return s.Write(ctx, func(tx store.Tx) error {
		g, err := tx.Gateway(ctx, store.Storable(id))
		switch {
		case errors.Is(err, store.ErrNotFound):
			return refusal.NotFound.Errorf("there is no gateway with the id %.80q", id)
		case err != nil:
			return err
		case g.Status.Alive():
			return refusal.Conflict.Errorf("gateway %s is %s; one that is stopped with SIGTERM leaves the list by itself", g.Name, g.Status)
		}
		type forgotten struct {
			Name string `json:"name"`
			Pool string `json:"pool"`
		}
		return cmp.Or(tx.ForgetGateway(ctx, id), audit.Record(ctx, tx, store.Change{
			Action: api.ForgetGateway.Action, Subject: "gateway/" + id, Before: forgotten{Name: g.Name, Pool: g.Pool},
		}))
	})
}

// RecordHeartbeat stores a gateway's heartbeat. It checks no role, since the route has checked the gateway token.
func (s *Service) RecordHeartbeat(ctx context.Context, h snapshot.Heartbeat) error {
	if !check.ValidGatewayID(h.Name) {
		h.Name = h.Gateway
	}
	valid := check.ValidGatewayID(h.Gateway) && check.ValidGatewayID(h.Pool)
	for cluster, nodes := range h.Unreachable {
		valid = valid && check.ValidName(cluster) && !slices.ContainsFunc(nodes, func(addr string) bool { return !check.ValidGatewayID(addr) })
	}
	if !valid {
		return refusal.Invalid.Errorf("the gateway, its pool and each node must be 1 to 300 printable ASCII characters, and each cluster a name")
	}
	return s.Store.RecordHeartbeat(ctx, h)
}
