package service

import (
	"context"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// maxFaults bounds the live rules on each team's tenants, and apart from those
// the rules that name no tenant, so that no team can use up another's.
const maxFaults = 32

// Fault is a rule that harms commands on purpose, until it expires.
type Fault struct {
	ID        string             `json:"id"`
	Kind      snapshot.FaultKind `json:"kind" enum:"latency,error,outage"`
	Percent   float64            `json:"percent"`
	LatencyMS int64              `json:"latency_ms,omitempty"`
	FaultScope
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func presentFault(f store.Fault) Fault {
	scope := FaultScope{f.TenantName, f.Cluster, f.Node, f.Zone, f.Rack, f.Command}
	return Fault{f.ID, f.Kind, f.Percent, f.LatencyMS, scope, f.CreatedAt.UTC(), f.ExpiresAt.UTC()}
}

// CreateFault adds a rule.
func (s *Service) CreateFault(ctx context.Context, request NewFault) (Fault, error) {
	if err := request.permit(callerOf(ctx)); err != nil {
		return Fault{}, err
	}
	rule, err := request.check()
	if err != nil {
		return Fault{}, err
	}
	return create(ctx, s, func(tx store.Tx) (Fault, error) {
		tenant, err := request.locate(ctx, tx)
		if err != nil {
			return Fault{}, err
		}
		if live, err := tx.CountLiveFaults(ctx, tenant.Team); err != nil {
			return Fault{}, err
		} else if live >= maxFaults && tenant.Team != "" {
			return Fault{}, refuse(Conflict, "the tenants of team %s have the most fault rules allowed (%d); delete one first", tenant.Team, maxFaults)
		} else if live >= maxFaults {
			return Fault{}, refuse(Conflict, "the most fault rules allowed without a tenant (%d) are live; delete one first", maxFaults)
		}
		rule.ID, rule.Tenant = auth.NewID(), tenant.ID
		fault, err := tx.InsertFault(ctx, rule, time.Duration(request.DurationSeconds)*time.Second)
		if err != nil {
			return Fault{}, err
		}
		shown := presentFault(fault)
		return shown, auditObject(ctx, tx, fault, "fault.create", nil, shown)
	})
}

// Faults lists the live rules by id. A team sees those that name its tenants.
func (s *Service) Faults(ctx context.Context, page PageRequest) (Page[Fault], error) {
	scope, err := s.scope(ctx, "")
	if err != nil {
		return Page[Fault]{}, err
	}
	return list(page, func(p store.Page) ([]store.Fault, error) { return s.Store.LiveFaultPage(ctx, scope, p) },
		func(f store.Fault) string { return f.ID },
		func(f store.Fault) Fault {
			f.Node = callerOf(ctx).node(f.Node)
			return presentFault(f)
		})
}

// DeleteFault ends a rule early.
func (s *Service) DeleteFault(ctx context.Context, id string) error {
	return s.write(ctx, func(tx store.Tx) error {
		fault, err := findFault(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		if err := tx.DeleteFault(ctx, id); err != nil {
			return err
		}
		return auditObject(ctx, tx, fault, "fault.delete", presentFault(fault), nil)
	})
}

func findFault(ctx context.Context, r store.Reader, id string) (store.Fault, error) {
	return lookUp(ctx, id, r.LiveFault, refuse(NotFound, "there is no fault rule with the id %.80q; it may have expired", id))
}
