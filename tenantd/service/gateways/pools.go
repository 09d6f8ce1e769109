package gateways

import (
	"cmp"
	"context"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const maxPools = 1000

// CreatePool adds a pool.
func (s *Service) CreatePool(ctx context.Context, request api.NewPool, retry commit.Retry) (api.Pool, error) {
	var c check.Checker
	c.Name("name", request.Name)
	pool := store.Pool{Name: request.Name, URL: c.GatewayURL(request.URL), Open: request.Open}
	if err := c.Err(); err != nil {
		return api.Pool{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.Pool, error) {
		all, err := tx.Pools(ctx)
		if err := cmp.Or(err, access.CheckUnused(ctx, "pool", pool.Name, tx.Pool)); err != nil {
			return api.Pool{}, err
		} else if len(all) >= maxPools {
			return api.Pool{}, refusal.Conflict.Errorf("there are the most pools allowed (%d); delete one first", maxPools)
		}
		if err := tx.PutPool(ctx, pool); err != nil {
			return api.Pool{}, err
		}
		if pool, err = tx.Pool(ctx, pool.Name); err != nil {
			return api.Pool{}, err
		}
		return s.presentPool(pool), auditPool(ctx, tx, pool.Name, api.CreatePool.Action, nil, s.presentPool(pool))
	})
}

// Pool returns a pool.
func (s *Service) Pool(ctx context.Context, name string) (api.Pool, error) {
	pool, err := access.Find(ctx, "pool", name, s.Store.Pool)
	return s.presentPool(pool), err
}

// Pools returns every pool, by name.
func (s *Service) Pools(ctx context.Context) (api.Page[api.Pool], error) {
	pools, err := s.Store.Pools(ctx)
	return present.Whole(pools, s.presentPool), err
}

// UpdatePool changes a pool.
func (s *Service) UpdatePool(ctx context.Context, name string, patch api.PoolPatch, revisions commit.Revisions) (after api.Pool, err error) {
	err = s.Write(ctx, func(tx store.Tx) error {
		pool, err := access.Find(ctx, "pool", name, tx.Pool)
		before := s.presentPool(pool)
		var c check.Checker
		check.Assign(&pool.Open, patch.Open)
		if patch.URL != nil {
			pool.URL = c.GatewayURL(*patch.URL)
		}
		if err := cmp.Or(err, revisions.Check(before.Revised), c.Err()); err != nil {
			return err
		}
		after = s.presentPool(pool)
		return cmp.Or(tx.PutPool(ctx, pool), auditPool(ctx, tx, name, api.UpdatePool.Action, before, after))
	})
	return after, err
}

// DeletePool removes a pool that has no tenant.
func (s *Service) DeletePool(ctx context.Context, name string, revisions commit.Revisions) error {
	return s.Write(ctx, func(tx store.Tx) error {
		pool, err := access.Find(ctx, "pool", name, tx.Pool)
		switch err := cmp.Or(err, revisions.Check(s.presentPool(pool).Revised)); {
		case err != nil:
			return err
		case name == snapshot.DefaultPool:
			return refusal.Conflict.Errorf("pool %s cannot be deleted; to keep new tenants out, set open to false", name)
		case pool.Tenants > 0:
			return refusal.Conflict.Errorf("pool %s still has tenants (%d); assign them to another first", name, pool.Tenants)
		}
		return cmp.Or(tx.DeletePool(ctx, name), auditPool(ctx, tx, name, api.DeletePool.Action, s.presentPool(pool), nil))
	})
}

func (s *Service) presentPool(p store.Pool) api.Pool {
	return api.Pool{
		Name: p.Name, URL: cmp.Or(p.URL, s.GatewayURL.String()), Open: p.Open, Gateways: p.Gateways, Tenants: p.Tenants,
		OpsPerSecond: p.OpsPerSecond, CreatedAt: p.CreatedAt.UTC(), Revised: present.Revision(p.CreatedAt.UTC(), p.URL, p.Open),
	}
}

func auditPool(ctx context.Context, tx store.Tx, name, action string, before, after any) error {
	return audit.Record(ctx, tx, store.Change{Action: action, Subject: "pool/" + name, Before: before, After: after})
}
