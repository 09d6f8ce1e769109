// Package faults keeps the rules by which gateways delay or fail commands on purpose.
package faults

import (
	"context"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// maxFaults is the most live rules on the tenants of one team. Rules that name no tenant have a limit of the same size to
// themselves.
const maxFaults = 32

// Service has the operations on fault rules.
type Service struct {
	*commit.Writer
}

// Create adds a fault rule, and waits until gateways apply it.
func (s *Service) Create(ctx context.Context, request api.NewFault, retry commit.Retry) (api.Fault, error) {
	if err := permitScope(request.FaultScope, access.CallerOf(ctx)); err != nil {
		return api.Fault{}, err
	}
	rule, err := checkRule(request)
	if err != nil {
		return api.Fault{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.Fault, error) {
		tenant, err := locateScope(ctx, tx, request.FaultScope)
		if err != nil {
			return api.Fault{}, err
		}
		if live, err := tx.CountLiveFaults(ctx, tenant.Team); err != nil {
			return api.Fault{}, err
		} else if live >= maxFaults && tenant.Team != "" {
			return api.Fault{}, refusal.Conflict.Errorf("the tenants of team %s have the most fault rules allowed (%d); delete one first", tenant.Team, maxFaults)
		} else if live >= maxFaults {
			return api.Fault{}, refusal.Conflict.Errorf("the most fault rules allowed without a tenant (%d) are live; delete one first", maxFaults)
		}
		rule.ID, rule.Tenant = auth.NewID(), tenant.ID
		fault, err := tx.InsertFault(ctx, rule, time.Duration(request.DurationSeconds)*time.Second)
		if err != nil {
			return api.Fault{}, err
		}
		shown := presentFault(fault)
		return shown, audit.RecordObject(ctx, tx, fault, api.CreateFault.Action, nil, shown)
	})
}

// List returns the rules that have not expired, by id. A team sees only the rules that name its tenants.
func (s *Service) List(ctx context.Context, page api.PageRequest) (api.Page[api.Fault], error) {
	scope, err := access.Scope(ctx, s.Store.Reader, "")
	if err != nil {
		return api.Page[api.Fault]{}, err
	}
	return present.List(page, func(p store.Page) ([]store.Fault, error) { return s.Store.LiveFaultPage(ctx, scope, p) },
		func(f store.Fault) string { return f.ID },
		func(f store.Fault) api.Fault {
			f.Node = access.CallerOf(ctx).Node(f.Node)
			return presentFault(f)
		})
}

// Delete ends a rule early.
func (s *Service) Delete(ctx context.Context, id string) error {
	return s.Write(ctx, func(tx store.Tx) error {
		fault, err := access.FindFault(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		if err := tx.DeleteFault(ctx, id); err != nil {
			return err
		}
		return audit.RecordObject(ctx, tx, fault, api.DeleteFault.Action, presentFault(fault), nil)
	})
}

func presentFault(f store.Fault) api.Fault {
	scope := api.FaultScope{Tenant: f.TenantName, Cluster: f.Cluster, Node: f.Node, Zone: f.Zone, Rack: f.Rack, Command: f.Command}
	return api.Fault{
		ID: f.ID, Kind: f.Kind, Percent: f.Percent, LatencyMS: f.LatencyMS, FaultScope: scope, CreatedAt: f.CreatedAt.UTC(), ExpiresAt: f.ExpiresAt.UTC(),
	}
}
