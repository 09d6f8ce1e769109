package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Credential lets a client sign in to a tenant.
type Credential struct {
	ID                    string
	Tenant                snapshot.TenantID
	Description           string
	SecretHash            string
	ReadOnly              bool
	CreatedAt             time.Time
	ExpiresAt, LastUsedAt *time.Time
}

const (
	selectCredentials = `SELECT id, tenant_id, description, secret_hash, read_only, created_at, expires_at, used_at
		FROM credentials LEFT JOIN credential_uses ON credential_id = id `
	unexpired = ` coalesce(expires_at > now(), true) `
)

// CredentialsOf returns some tenants' credentials. It includes expired ones that have not been pruned, so that one version
// of the registry always gives the same result.
func (r Reader) CredentialsOf(ctx context.Context, tenants []snapshot.TenantID) ([]Credential, error) {
	return many(ctx, r, "list credentials", pgx.RowToStructByPos[Credential], selectCredentials+`WHERE tenant_id = ANY ($1) ORDER BY id`, tenants)
}

// Credential returns one of a tenant's credentials, unless it has expired.
func (r Reader) Credential(ctx context.Context, tenant snapshot.TenantID, id string) (Credential, error) {
	return one(ctx, r, "read credential", pgx.RowToStructByPos[Credential],
		selectCredentials+`WHERE tenant_id = $1 AND id = $2 AND`+unexpired, tenant, id)
}

// CredentialPage returns one page of a tenant's credentials that have not expired, by id.
func (r Reader) CredentialPage(ctx context.Context, tenant snapshot.TenantID, page Page) ([]Credential, error) {
	return many(ctx, r, "list credentials", pgx.RowToStructByPos[Credential],
		selectCredentials+`WHERE tenant_id = $1 AND id > $2 AND`+unexpired+`ORDER BY id LIMIT $3`, tenant, page.After, page.Limit)
}

// InsertCredential adds a credential, and returns it as stored.
func (tx Tx) InsertCredential(ctx context.Context, c Credential) (Credential, error) {
	if err := tx.exec(ctx, "add credential",
		`INSERT INTO credentials (id, tenant_id, description, secret_hash, read_only) VALUES ($1, $2, $3, $4, $5)`,
		c.ID, c.Tenant, c.Description, c.SecretHash, c.ReadOnly); err != nil {
		return Credential{}, err
	}
	return tx.Credential(ctx, c.Tenant, c.ID)
}

// ExpireCredential makes a credential expire after a duration, and returns the time of expiry.
func (tx Tx) ExpireCredential(ctx context.Context, id string, after time.Duration) (time.Time, error) {
	return one(ctx, tx.Reader, "let credential expire", pgx.RowTo[time.Time],
		`UPDATE credentials SET expires_at = now() + $2::interval WHERE id = $1 RETURNING expires_at`, id, after)
}

// DeleteCredential removes a credential.
func (tx Tx) DeleteCredential(ctx context.Context, id string) error {
	return tx.execOne(ctx, "delete credential", `DELETE FROM credentials WHERE id = $1`, id)
}
