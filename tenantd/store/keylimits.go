package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// KeyLimit throttles one of a tenant's keys.
type KeyLimit struct {
	Tenant snapshot.TenantID
	snapshot.KeyLimit
}

// KeyLimits returns some tenants' key limits, by key.
func (r Reader) KeyLimits(ctx context.Context, tenants ...snapshot.TenantID) ([]KeyLimit, error) {
	return many(ctx, r, "list key limits", pgx.RowToStructByPos[KeyLimit],
		`SELECT tenant_id, key, ops_per_second FROM key_limits WHERE tenant_id = ANY ($1) ORDER BY key`, tenants)
}

// PutKeyLimit adds a key limit, or replaces the one on its key.
func (tx Tx) PutKeyLimit(ctx context.Context, limit KeyLimit) error {
	return tx.exec(ctx, "store key limit", `
		INSERT INTO key_limits (tenant_id, key, ops_per_second) VALUES ($1, $2, $3)
		ON CONFLICT (tenant_id, key) DO UPDATE SET ops_per_second = $3`, limit.Tenant, limit.Key, limit.OpsPerSecond)
}

// DeleteKeyLimit removes the limit on a key, and returns it.
func (tx Tx) DeleteKeyLimit(ctx context.Context, tenant snapshot.TenantID, key []byte) (KeyLimit, error) {
	return one(ctx, tx.Reader, "delete key limit", pgx.RowToStructByPos[KeyLimit],
		`DELETE FROM key_limits WHERE tenant_id = $1 AND key = $2 RETURNING tenant_id, key, ops_per_second`, tenant, key)
}
