package service

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

const (
	maxPools = 1000
	// maxPoolsPerTenant is enough to leave one for another, or to have one in each zone.
	maxPoolsPerTenant = 8
)

// Pool is a set of gateways behind one address. They serve only its tenants.
type Pool struct {
	Name         string    `json:"name"`
	URL          string    `json:"url" doc:"Where its tenants' applications connect."`
	Open         bool      `json:"open" doc:"Whether placement puts new tenants in it."`
	Gateways     int       `json:"gateways" doc:"Those that are connected."`
	Tenants      int       `json:"tenants"`
	OpsPerSecond int64     `json:"ops_per_second" doc:"The sum of its tenants' quotas."`
	CreatedAt    time.Time `json:"created_at"`
	Revised
}

// NewPool asks for a pool.
type NewPool struct {
	Name string `json:"name"`
	URL  string `json:"url" doc:"redis://HOST:PORT, or rediss:// for TLS."`
	Open bool   `json:"open,omitempty" doc:"Let placement put new tenants in it."`
}

// PoolPatch changes the fields that it gives.
type PoolPatch struct {
	URL  *string `json:"url,omitempty"`
	Open *bool   `json:"open,omitempty"`
}

// Assignment says which gateways serve a tenant.
type Assignment struct {
	Pools []string `json:"pools" nullable:"false" doc:"The first gives new credentials their URL."`
}

// ParseGatewayURL reads an address at which applications connect.
func ParseGatewayURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Port() == "" || !validHost(u.Hostname()) || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return nil, errors.New("must be redis://HOST:PORT, or rediss://HOST:PORT for TLS")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
		return nil, errors.New("must have a port from 1 to 65535")
	}
	return u, nil
}

func (c *checker) gatewayURL(text string) string {
	c.sentence("url", text)
	u, err := ParseGatewayURL(text)
	if err != nil {
		c.fail("url", "%v", err)
		return ""
	}
	return u.String()
}

func (s *Service) presentPool(p store.Pool) Pool {
	return Pool{p.Name, cmp.Or(p.URL, s.GatewayURL.String()), p.Open, p.Gateways, p.Tenants, p.OpsPerSecond, p.CreatedAt.UTC(), revise(p.CreatedAt.UTC(), p.URL, p.Open)}
}

func auditPool(ctx context.Context, tx store.Tx, name, action string, before, after any) error {
	return audit(ctx, tx, store.Change{Action: action, Subject: "pool/" + name, Before: before, After: after})
}

// CreatePool adds a pool.
func (s *Service) CreatePool(ctx context.Context, request NewPool) (Pool, error) {
	var c checker
	c.name("name", request.Name)
	pool := store.Pool{Name: request.Name, URL: c.gatewayURL(request.URL), Open: request.Open}
	if err := c.err(); err != nil {
		return Pool{}, err
	}
	return create(ctx, s, func(tx store.Tx) (Pool, error) {
		all, err := tx.Pools(ctx)
		if err := cmp.Or(err, vacant(ctx, "pool", pool.Name, tx.Pool)); err != nil {
			return Pool{}, err
		} else if len(all) >= maxPools {
			return Pool{}, refuse(Conflict, "there are the most pools allowed (%d); delete one first", maxPools)
		}
		if err := tx.PutPool(ctx, pool); err != nil {
			return Pool{}, err
		}
		if pool, err = tx.Pool(ctx, pool.Name); err != nil {
			return Pool{}, err
		}
		return s.presentPool(pool), auditPool(ctx, tx, pool.Name, "pool.create", nil, s.presentPool(pool))
	})
}

// Pool returns a pool.
func (s *Service) Pool(ctx context.Context, name string) (Pool, error) {
	pool, err := find(ctx, "pool", name, s.Store.Pool)
	return s.presentPool(pool), err
}

// Pools lists them all, by name.
func (s *Service) Pools(ctx context.Context) (Page[Pool], error) {
	pools, err := s.Store.Pools(ctx)
	return whole(pools, s.presentPool), err
}

// UpdatePool changes a pool.
func (s *Service) UpdatePool(ctx context.Context, name string, patch PoolPatch) (after Pool, err error) {
	err = s.write(ctx, func(tx store.Tx) error {
		pool, err := find(ctx, "pool", name, tx.Pool)
		before := s.presentPool(pool)
		var c checker
		if assign(&pool.Open, patch.Open); patch.URL != nil {
			pool.URL = c.gatewayURL(*patch.URL)
		}
		if err := cmp.Or(err, before.check(ctx), c.err()); err != nil {
			return err
		}
		after = s.presentPool(pool)
		return cmp.Or(tx.PutPool(ctx, pool), auditPool(ctx, tx, name, "pool.update", before, after))
	})
	return after, err
}

// DeletePool removes a pool that has no tenant.
func (s *Service) DeletePool(ctx context.Context, name string) error {
	return s.write(ctx, func(tx store.Tx) error {
		pool, err := find(ctx, "pool", name, tx.Pool)
		switch err := cmp.Or(err, s.presentPool(pool).check(ctx)); {
		case err != nil:
			return err
		case name == snapshot.DefaultPool:
			return refuse(Conflict, "pool %s cannot be deleted; to keep new tenants out, set open to false", name)
		case pool.Tenants > 0:
			return refuse(Conflict, "pool %s still has tenants (%d); assign them to another first", name, pool.Tenants)
		}
		return cmp.Or(tx.DeletePool(ctx, name), auditPool(ctx, tx, name, "pool.delete", s.presentPool(pool), nil))
	})
}

// AssignTenant replaces a tenant's pools. Gateways of one that it leaves disconnect its clients.
func (s *Service) AssignTenant(ctx context.Context, name string, request Assignment) (Tenant, error) {
	tenant, _, err := s.changeTenant(ctx, name, "tenant.assign", func(tx store.Tx, tenant *store.Tenant) error {
		tenant.Pools = request.Pools
		return checkPools(ctx, tx, request.Pools)
	})
	return tenant, err
}

func checkPools(ctx context.Context, tx store.Tx, names []string) error {
	if len(names) < 1 || len(names) > maxPoolsPerTenant || repeats(names) {
		return refuseField(Invalid, "pools", "must name from 1 to %d pools, each once", maxPoolsPerTenant)
	}
	for _, name := range names {
		if _, err := lookUp(ctx, name, tx.PoolURL, refuseField(Invalid, "pools", "there is no pool named %.80q", name)); err != nil {
			return err
		}
	}
	return nil
}

// choosePools gives a new tenant the pools that were asked for, or else an open one.
func choosePools(ctx context.Context, tx store.Tx, tenant *store.Tenant, asked []string) error {
	if tenant.Pools = asked; len(asked) > 0 {
		return checkPools(ctx, tx, asked)
	}
	pools, err := tx.Pools(ctx)
	if err != nil {
		return err
	}
	var open []placement.Pool
	for _, p := range pools {
		if p.Open {
			open = append(open, placement.Pool{Name: p.Name, Gateways: p.Gateways, ReservedOps: p.OpsPerSecond})
		}
	}
	if len(open) == 0 {
		return refuse(Conflict, "no pool of gateways is open to new tenants; an admin can open one")
	}
	tenant.Pools = []string{placement.ChoosePool(open, tenant.Quota.OpsPerSecond)}
	return nil
}
