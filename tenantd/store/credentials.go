package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Credential lets a client sign in to a tenant.
type Credential struct {
	ID         string
	Tenant     snapshot.TenantID
	SecretHash string
	ReadOnly   bool
	CreatedAt  time.Time
}

const credentialColumns = `id, tenant_id, secret_hash, read_only, created_at`

// Credentials returns the credentials of every tenant.
func (r Reader) Credentials(ctx context.Context) ([]Credential, error) {
	return many(ctx, r, "list credentials", pgx.RowToStructByPos[Credential],
		`SELECT `+credentialColumns+` FROM credentials ORDER BY id`)
}

// CredentialPage returns some of a tenant's credentials, by id.
func (r Reader) CredentialPage(ctx context.Context, tenant snapshot.TenantID, page Page) ([]Credential, error) {
	return many(ctx, r, "list credentials", pgx.RowToStructByPos[Credential],
		`SELECT `+credentialColumns+` FROM credentials WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT $3`,
		tenant, page.After, page.Limit)
}

// InsertCredential adds a credential, and returns it as stored.
func (tx Tx) InsertCredential(ctx context.Context, c Credential) (Credential, error) {
	return one(ctx, tx.Reader, "add credential", pgx.RowToStructByPos[Credential],
		`INSERT INTO credentials (id, tenant_id, secret_hash, read_only) VALUES ($1, $2, $3, $4) RETURNING `+credentialColumns,
		c.ID, c.Tenant, c.SecretHash, c.ReadOnly)
}

// DeleteCredential removes one of a tenant's credentials.
func (tx Tx) DeleteCredential(ctx context.Context, tenant snapshot.TenantID, id string) error {
	return tx.execOne(ctx, "delete credential", `DELETE FROM credentials WHERE tenant_id = $1 AND id = $2`, tenant, id)
}
