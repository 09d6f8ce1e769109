package tenants

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const (
	// maxCredentials keeps one tenant from swelling every gateway's snapshot.
	maxCredentials = 100

	defaultOverlapSeconds = 24 * 3600
	maxOverlapSeconds     = 90 * 24 * 3600
)

// CreateCredential gives a tenant another credential.
func (s *Service) CreateCredential(ctx context.Context, name string, request api.NewCredential, retry commit.Retry) (api.IssuedCredential, error) {
	var c check.Checker
	c.Sentence("description", request.Description)
	if c.Err() != nil {
		return api.IssuedCredential{}, c.Err()
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.IssuedCredential, error) {
		tenant, err := access.FindLiveTenant(ctx, tx, name)
		if err != nil {
			return api.IssuedCredential{}, err
		}
		return s.issueCredential(ctx, tx, tenant, request)
	})
}

// Credentials returns a tenant's credentials, without their secrets.
func (s *Service) Credentials(ctx context.Context, name string, page api.PageRequest) (api.Page[api.Credential], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Page[api.Credential]{}, err
	}
	return present.List(page, func(p store.Page) ([]store.Credential, error) { return s.Store.CredentialPage(ctx, tenant.ID, p) },
		func(c store.Credential) string { return c.ID },
		func(c store.Credential) api.Credential { return presentCredential(tenant, c) })
}

// RotateCredential issues a credential like an existing one, and makes the old one expire after the overlap. Gateways
// enforce the expiry by themselves, even while tenantd is down.
func (s *Service) RotateCredential(ctx context.Context, name, id string, request api.Rotation, retry commit.Retry) (api.IssuedCredential, error) {
	var c check.Checker
	overlap := int64(defaultOverlapSeconds)
	check.Assign(&overlap, request.OverlapSeconds)
	c.Between("overlap_seconds", overlap, 0, maxOverlapSeconds)
	if c.Err() != nil {
		return api.IssuedCredential{}, c.Err()
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.IssuedCredential, error) {
		tenant, old, err := findCredential(ctx, tx, name, id)
		if err != nil {
			return api.IssuedCredential{}, err
		}
		if kind, ok := snapshot.TransferKind(id); ok {
			return api.IssuedCredential{}, refusal.Conflict.Errorf("credential %s is for a running %s, and ends with it; revoke it to stop that", id, kind)
		}
		if old.ExpiresAt != nil {
			return api.IssuedCredential{}, refusal.Conflict.Errorf("credential %s has been rotated already; rotate the one that took its place", id)
		}
		expires, err := tx.ExpireCredential(ctx, id, time.Duration(overlap)*time.Second)
		if err != nil {
			return api.IssuedCredential{}, err
		}
		rotated := old
		rotated.ExpiresAt = present.UTC(&expires)
		if err := audit.RecordObject(ctx, tx, tenant, api.RotateCredential.Action, old, rotated); err != nil {
			return api.IssuedCredential{}, err
		}
		return s.issueCredential(ctx, tx, tenant, api.NewCredential{Description: old.Description, ReadOnly: old.ReadOnly})
	})
}

// issueCredential adds a credential with a random id, and audits that.
func (s *Service) issueCredential(ctx context.Context, tx store.Tx, tenant store.Tenant, request api.NewCredential) (api.IssuedCredential, error) {
	issued, err := s.addCredential(ctx, tx, tenant, auth.NewID(), request)
	if err != nil {
		return api.IssuedCredential{}, err
	}
	return issued, audit.RecordObject(ctx, tx, tenant, api.CreateCredential.Action, nil, issued.Credential)
}

// addCredential stores a credential and returns its secret. The caller must add the audit entry.
func (s *Service) addCredential(ctx context.Context, tx store.Tx, tenant store.Tenant, id string, request api.NewCredential) (api.IssuedCredential, error) {
	existing, err := tx.CredentialPage(ctx, tenant.ID, store.Page{Limit: maxCredentials})
	if err != nil {
		return api.IssuedCredential{}, err
	}
	if len(existing) == maxCredentials {
		return api.IssuedCredential{}, refusal.Conflict.Errorf("tenant %s has the most credentials allowed (%d); revoke one first", tenant.Name, maxCredentials)
	}
	secret := auth.NewSecret()
	stored, err := tx.InsertCredential(ctx, store.Credential{
		ID: id, Tenant: tenant.ID, Description: request.Description, SecretHash: snapshot.HashSecret(secret), ReadOnly: request.ReadOnly,
	})
	if err != nil {
		return api.IssuedCredential{}, err
	}
	issued := api.IssuedCredential{Credential: presentCredential(tenant, stored), Secret: secret}
	issued.URL, err = s.connectionURL(ctx, tx.Reader, present.Tenant(tenant), secret)
	return issued, err
}

// RevokeCredential removes a credential, so that gateways close its connections.
func (s *Service) RevokeCredential(ctx context.Context, name, id string) error {
	return s.Write(ctx, func(tx store.Tx) error {
		tenant, credential, err := findCredential(ctx, tx, name, id)
		if err != nil {
			return err
		}
		return cmp.Or(tx.DeleteCredential(ctx, id), audit.RecordObject(ctx, tx, tenant, api.RevokeCredential.Action, credential, nil))
	})
}

func findCredential(ctx context.Context, tx store.Tx, name, id string) (store.Tenant, api.Credential, error) {
	tenant, err := access.FindLiveTenant(ctx, tx, name)
	if err != nil {
		return tenant, api.Credential{}, err
	}
	credential, err := access.FindPart("tenant "+name, "credential", id, func() (store.Credential, error) { return tx.Credential(ctx, tenant.ID, id) })
	return tenant, presentCredential(tenant, credential), err
}

func presentCredential(tenant store.Tenant, c store.Credential) api.Credential {
	return api.Credential{
		ID: c.ID, Username: tenant.Name, Description: c.Description, ReadOnly: c.ReadOnly, CreatedAt: c.CreatedAt.UTC(),
		ExpiresAt: present.UTC(c.ExpiresAt), LastUsedAt: present.UTC(c.LastUsedAt),
	}
}

// ConnectionURL returns the URL with which a client signs in to a tenant.
func (s *Service) ConnectionURL(ctx context.Context, tenant api.Tenant, secret string) (string, error) {
	return s.connectionURL(ctx, s.Store.Reader, tenant, secret)
}

func (s *Service) connectionURL(ctx context.Context, r store.Reader, tenant api.Tenant, secret string) (string, error) {
	text, err := r.PoolURL(ctx, tenant.Pools[0])
	if err != nil {
		return "", err
	}
	address, err := url.Parse(cmp.Or(text, s.GatewayURL.String()))
	if err != nil {
		return "", err
	}
	address.User = url.UserPassword(tenant.Name, secret)
	return address.String(), nil
}
