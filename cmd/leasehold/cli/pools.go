package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type poolsCommand struct {
	connection
	List   listPools    `cmd:"" help:"List pools."`
	Show   showPool     `cmd:"" help:"Show a pool."`
	Create createPool   `cmd:"" help:"Create a pool, for gateways to join with --pool."`
	Update updatePool   `cmd:"" help:"Change a pool's URL, or open or close it."`
	Assign assignTenant `cmd:"" help:"Set the pools that serve a tenant."`
	Delete deletePool   `cmd:"" help:"Delete a pool that has no tenant."`
}

func poolHeader() row {
	return row{"NAME", "URL", "OPEN", "GATEWAYS", "TENANTS", "RESERVED-OPS/S", "REVISION"}
}

func summarizePool(p api.Pool) row {
	return row{p.Name, p.URL, yesNo(p.Open), countText(p.Gateways), countText(p.Tenants), countText(p.OpsPerSecond), p.Revision}
}

func describePool(p api.Pool) []table { return []table{{poolHeader(), summarizePool(p)}} }

type listPools struct{}

func (listPools) Run(ctx context.Context, s *session) error {
	pools, err := s.client.ListPools(ctx)
	return show(s, pools, err, pageRows(poolHeader(), summarizePool))
}

type onePool struct {
	Name name `arg:"" help:"The pool."`
}

type showPool struct{ onePool }

func (c *showPool) Run(ctx context.Context, s *session) error {
	pool, err := s.client.GetPool(ctx, string(c.Name))
	return show(s, pool, err, describePool)
}

type createPool struct {
	Name string `arg:"" help:"A name for the pool."`
	URL  string `required:"" placeholder:"URL" help:"Where applications reach its gateways, such as redis://cache-2.example.com:6380."`
	Open bool   `help:"Let placement put new tenants in it."`
}

func (c *createPool) Run(ctx context.Context, s *session) error {
	pool, err := s.client.CreatePool(ctx, api.NewPool(*c))
	return show(s, pool, err, describePool)
}

type updatePool struct {
	onePool
	URL  *string `placeholder:"URL" help:"Where applications reach its gateways."`
	Open *bool   `negatable:"" help:"Let placement put new tenants in it."`
}

func (c *updatePool) Run(ctx context.Context, s *session) error {
	if c.URL == nil && c.Open == nil {
		return errNoChange
	}
	pool, err := s.client.UpdatePool(ctx, string(c.Name), api.PoolPatch{URL: c.URL, Open: c.Open})
	return show(s, pool, err, describePool)
}

type assignTenant struct {
	ofTenant
	Pools []string `arg:"" help:"Its pools from now on. Gateways of any other disconnect its clients."`
}

func (c *assignTenant) Run(ctx context.Context, s *session) error {
	tenant, err := s.client.AssignTenant(ctx, string(c.Tenant), api.Assignment{Pools: c.Pools})
	return show(s, tenant, err, describeTenant)
}

type deletePool struct{ onePool }

func (c *deletePool) Run(ctx context.Context, s *session) error {
	err := s.client.DeletePool(ctx, string(c.Name))
	return s.confirm(err, fmt.Sprintf("Deleted pool %s.", c.Name))
}
