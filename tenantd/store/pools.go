package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Pool is a set of gateways, which serve only its tenants.
type Pool struct {
	Name string
	// URL is empty for the default pool, until it is given one.
	URL       string
	Open      bool
	CreatedAt time.Time
	// Gateways counts the pool's gateways that are connected.
	Gateways, Tenants int
	// OpsPerSecond is the sum of its tenants' quotas.
	OpsPerSecond int64
}

const selectPools = `
	SELECT name, url, open, created_at, (SELECT count(*) FROM gateways WHERE pool = pools.name AND expires_at > now() AND ` + heardLately + `),
		coalesce(tenants, 0), coalesce(ops, 0)
	FROM pools LEFT JOIN (
		SELECT pool, count(*) AS tenants, sum(ops_per_second)::bigint AS ops FROM tenants, unnest(pools) AS pool GROUP BY pool) used ON pool = name `

// Pool returns the pool with a name.
func (r Reader) Pool(ctx context.Context, name string) (Pool, error) {
	return one(ctx, r, "read pool", pgx.RowToStructByPos[Pool], selectPools+`WHERE name = $1`, name)
}

// Pools returns every pool, by name.
func (r Reader) Pools(ctx context.Context) ([]Pool, error) {
	return many(ctx, r, "list pools", pgx.RowToStructByPos[Pool], selectPools+`ORDER BY name`)
}

// PoolURLs returns the URL of every pool, by its name.
func (r Reader) PoolURLs(ctx context.Context) (map[string]string, error) {
	return one(ctx, r, "list pools", pgx.RowTo[map[string]string], `SELECT json_object_agg(name, url) FROM pools`)
}

// PoolURL returns a pool's URL.
func (r Reader) PoolURL(ctx context.Context, name string) (string, error) {
	return one(ctx, r, "read pool", pgx.RowTo[string], `SELECT url FROM pools WHERE name = $1`, name)
}

// PutPool adds a pool, or stores the settings of the one with its name.
func (tx Tx) PutPool(ctx context.Context, p Pool) error {
	return tx.exec(ctx, "store pool",
		`INSERT INTO pools (name, url, open) VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET url = $2, open = $3`, p.Name, p.URL, p.Open)
}

// DeletePool removes a pool that has no tenant.
func (tx Tx) DeletePool(ctx context.Context, name string) error {
	return tx.execOne(ctx, "delete pool", `DELETE FROM pools WHERE name = $1`, name)
}
