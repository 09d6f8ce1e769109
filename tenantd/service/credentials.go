package service

import (
	"context"
	"errors"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// maxCredentials keeps one tenant from swelling every gateway's snapshot.
const maxCredentials = 100

// Credential lets a client sign in to a tenant.
type Credential struct {
	ID        string    `json:"id"`
	Username  string    `json:"username" doc:"The tenant's name."`
	ReadOnly  bool      `json:"read_only"`
	CreatedAt time.Time `json:"created_at"`
}

// IssuedCredential is a new credential with its secret.
type IssuedCredential struct {
	Credential
	Secret string `json:"secret" doc:"Shown only this once."`
}

// NewCredential asks for a credential.
type NewCredential struct {
	ReadOnly bool `json:"read_only,omitempty"`
}

func presentCredential(tenant store.Tenant, c store.Credential) Credential {
	return Credential{ID: c.ID, Username: tenant.Name, ReadOnly: c.ReadOnly, CreatedAt: c.CreatedAt.UTC()}
}

func issue(ctx context.Context, tx store.Tx, tenant store.Tenant, readOnly bool) (IssuedCredential, error) {
	secret := auth.NewSecret()
	stored, err := tx.InsertCredential(ctx, store.Credential{
		ID: auth.NewID(), Tenant: tenant.ID, SecretHash: snapshot.HashSecret(secret), ReadOnly: readOnly,
	})
	return IssuedCredential{presentCredential(tenant, stored), secret}, err
}

// CreateCredential gives a tenant another credential.
func (s *Service) CreateCredential(ctx context.Context, name string, request NewCredential) (issued IssuedCredential, err error) {
	err = s.write(ctx, func(tx store.Tx) error {
		tenant, err := findLiving(ctx, tx, name)
		if err != nil {
			return err
		}
		existing, err := tx.CredentialPage(ctx, tenant.ID, store.Page{Limit: maxCredentials})
		if err != nil {
			return err
		}
		if len(existing) == maxCredentials {
			return refuse(Conflict, "tenant %s has the most credentials allowed (%d); revoke one first", name, maxCredentials)
		}
		issued, err = issue(ctx, tx, tenant, request.ReadOnly)
		return err
	})
	return issued, err
}

// Credentials lists a tenant's credentials, without their secrets.
func (s *Service) Credentials(ctx context.Context, name string, page PageRequest) (Page[Credential], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[Credential]{}, err
	}
	return list(page, func(p store.Page) ([]store.Credential, error) { return s.Store.CredentialPage(ctx, tenant.ID, p) },
		func(c store.Credential) string { return c.ID },
		func(c store.Credential) Credential { return presentCredential(tenant, c) })
}

// RevokeCredential removes a credential, so that gateways close its connections.
func (s *Service) RevokeCredential(ctx context.Context, name, id string) error {
	return s.write(ctx, func(tx store.Tx) error {
		tenant, err := find(ctx, "tenant", name, tx.Tenant)
		if err != nil {
			return err
		}
		if err = store.ErrNotFound; validName(id) {
			err = tx.DeleteCredential(ctx, tenant.ID, id)
		}
		if errors.Is(err, store.ErrNotFound) {
			// The id is not quoted, in case it is a secret sent by mistake.
			return refuse(NotFound, "tenant %s has no credential with that id", name)
		}
		return err
	})
}
