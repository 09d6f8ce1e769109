package service

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

const (
	// maxCredentials keeps one tenant from swelling every gateway's snapshot.
	maxCredentials = 100

	defaultOverlapSeconds = 24 * 3600
	maxOverlapSeconds     = 90 * 24 * 3600
)

// Credential lets a client sign in to a tenant.
type Credential struct {
	ID          string     `json:"id"`
	Username    string     `json:"username" doc:"The tenant's name."`
	Description string     `json:"description,omitempty"`
	ReadOnly    bool       `json:"read_only"`
	CreatedAt   time.Time  `json:"created_at"`
	ExpiresAt   *time.Time `json:"expires_at,omitempty" doc:"Set once it has been rotated, and on that of an export or an import."`
	LastUsedAt  *time.Time `json:"last_used_at,omitempty" doc:"When a client was last signed in with it, to within 30 s."`
}

// IssuedCredential is a new credential with its secret.
type IssuedCredential struct {
	Credential
	Secret string `json:"secret" doc:"Shown only this once."`
	URL    string `json:"url" doc:"For clients. It holds the secret."`
}

// NewCredential asks for a credential.
type NewCredential struct {
	Description string `json:"description,omitempty" doc:"Who or what will hold it."`
	ReadOnly    bool   `json:"read_only,omitempty"`
}

// Rotation asks for a credential to take the place of another.
type Rotation struct {
	OverlapSeconds *int64 `json:"overlap_seconds,omitempty" doc:"How long the old one goes on working. A day by default, and 90 at most."`
}

func presentCredential(tenant store.Tenant, c store.Credential) Credential {
	return Credential{c.ID, tenant.Name, c.Description, c.ReadOnly, c.CreatedAt.UTC(), utc(c.ExpiresAt), utc(c.LastUsedAt)}
}

// ConnectionURL returns the URL with which a client signs in to a tenant.
func (s *Service) ConnectionURL(ctx context.Context, tenant Tenant, secret string) (string, error) {
	return s.connectionURL(ctx, s.Store.Reader, tenant, secret)
}

func (s *Service) connectionURL(ctx context.Context, r store.Reader, tenant Tenant, secret string) (string, error) {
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

func (s *Service) issue(ctx context.Context, tx store.Tx, tenant store.Tenant, request NewCredential) (IssuedCredential, error) {
	issued, err := s.addCredential(ctx, tx, tenant, auth.NewID(), request)
	if err != nil {
		return IssuedCredential{}, err
	}
	return issued, auditTenant(ctx, tx, tenant, "credential.create", nil, issued.Credential)
}

// addCredential leaves the audit entry to its caller.
func (s *Service) addCredential(ctx context.Context, tx store.Tx, tenant store.Tenant, id string, request NewCredential) (IssuedCredential, error) {
	existing, err := tx.CredentialPage(ctx, tenant.ID, store.Page{Limit: maxCredentials})
	if err != nil {
		return IssuedCredential{}, err
	}
	if len(existing) == maxCredentials {
		return IssuedCredential{}, refuse(Conflict, "tenant %s has the most credentials allowed (%d); revoke one first", tenant.Name, maxCredentials)
	}
	secret := auth.NewSecret()
	stored, err := tx.InsertCredential(ctx, store.Credential{
		ID: id, Tenant: tenant.ID, Description: request.Description, SecretHash: snapshot.HashSecret(secret), ReadOnly: request.ReadOnly,
	})
	if err != nil {
		return IssuedCredential{}, err
	}
	issued := IssuedCredential{Credential: presentCredential(tenant, stored), Secret: secret}
	issued.URL, err = s.connectionURL(ctx, tx.Reader, presentTenant(tenant), secret)
	return issued, err
}

// CreateCredential gives a tenant another credential.
func (s *Service) CreateCredential(ctx context.Context, name string, request NewCredential) (IssuedCredential, error) {
	var c checker
	if c.sentence("description", request.Description); c.err() != nil {
		return IssuedCredential{}, c.err()
	}
	return create(ctx, s, func(tx store.Tx) (IssuedCredential, error) {
		tenant, err := findLiving(ctx, tx, name)
		if err != nil {
			return IssuedCredential{}, err
		}
		return s.issue(ctx, tx, tenant, request)
	})
}

// RotateCredential issues a credential like another, which expires after the overlap.
// Gateways see to that by themselves, even while tenantd is away.
func (s *Service) RotateCredential(ctx context.Context, name, id string, request Rotation) (IssuedCredential, error) {
	var c checker
	overlap := int64(defaultOverlapSeconds)
	assign(&overlap, request.OverlapSeconds)
	if c.between("overlap_seconds", overlap, 0, maxOverlapSeconds); c.err() != nil {
		return IssuedCredential{}, c.err()
	}
	return create(ctx, s, func(tx store.Tx) (IssuedCredential, error) {
		tenant, old, err := findCredential(ctx, tx, name, id)
		if err != nil {
			return IssuedCredential{}, err
		}
		if kind, ok := transferKindOf(id); ok {
			return IssuedCredential{}, refuse(Conflict, "credential %s is for a running %s, and ends with it; revoke it to stop that", id, kind)
		}
		if old.ExpiresAt != nil {
			return IssuedCredential{}, refuse(Conflict, "credential %s has been rotated already; rotate the one that took its place", id)
		}
		expires, err := tx.ExpireCredential(ctx, id, time.Duration(overlap)*time.Second)
		if err != nil {
			return IssuedCredential{}, err
		}
		rotated := old
		rotated.ExpiresAt = utc(&expires)
		if err := auditTenant(ctx, tx, tenant, "credential.rotate", old, rotated); err != nil {
			return IssuedCredential{}, err
		}
		return s.issue(ctx, tx, tenant, NewCredential{old.Description, old.ReadOnly})
	})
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
		tenant, credential, err := findCredential(ctx, tx, name, id)
		if err != nil {
			return err
		}
		return cmp.Or(tx.DeleteCredential(ctx, id), auditTenant(ctx, tx, tenant, "credential.delete", credential, nil))
	})
}

func findCredential(ctx context.Context, tx store.Tx, name, id string) (store.Tenant, Credential, error) {
	tenant, err := findLiving(ctx, tx, name)
	if err != nil {
		return tenant, Credential{}, err
	}
	credential, err := findPart("tenant "+name, "credential", id, func() (store.Credential, error) { return tx.Credential(ctx, tenant.ID, id) })
	return tenant, presentCredential(tenant, credential), err
}
