package api

import (
	"context"
	"net/http"
	"time"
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

// These operations have a method of the same name on Client.
var (
	CreateCredential = Operation{
		Route: "POST /v1/tenants/{name}/credentials", Summary: "Create credential", Status: http.StatusCreated, Role: RoleMember,
		Action:      "credential.create",
		Description: "A tenant can have 100.",
	}
	ListCredentials = Operation{
		Route: "GET /v1/tenants/{name}/credentials", Summary: "List credentials", Status: http.StatusOK, Role: RoleMember,
	}
	RotateCredential = Operation{
		Route: "POST /v1/tenants/{name}/credentials/{id}/rotate", Summary: "Rotate credential", Status: http.StatusCreated, Role: RoleMember,
		Action:      "credential.rotate",
		Description: "It gives a new credential, and the old one expires after the overlap. Gateways enforce that even while tenantd is away.",
	}
	RevokeCredential = Operation{
		Route: "DELETE /v1/tenants/{name}/credentials/{id}", Summary: "Revoke credential", Status: http.StatusNoContent, Role: RoleMember,
		Action:      "credential.delete",
		Description: "Its connections are closed.",
	}
)

// CreateCredential gives a tenant another credential.
func (c Client) CreateCredential(ctx context.Context, tenant string, request NewCredential) (IssuedCredential, error) {
	return call[IssuedCredential](ctx, c, CreateCredential.at(tenant), request)
}

// ListCredentials lists a tenant's credentials, without their secrets.
func (c Client) ListCredentials(ctx context.Context, tenant string, page PageRequest) (Page[Credential], error) {
	return call[Page[Credential]](ctx, c, ListCredentials.at(tenant).with(page), nil)
}

// RotateCredential issues a credential in place of another, which expires after the overlap.
func (c Client) RotateCredential(ctx context.Context, tenant, id string, request Rotation) (IssuedCredential, error) {
	return call[IssuedCredential](ctx, c, RotateCredential.at(tenant, id), request)
}

// RevokeCredential deletes a credential, which closes its connections.
func (c Client) RevokeCredential(ctx context.Context, tenant, id string) error {
	return c.send(ctx, RevokeCredential.at(tenant, id), nil, nil)
}
