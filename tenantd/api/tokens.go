package api

import (
	"context"
	"net/http"
	"time"
)

// Token lets its holder use the API in a role of one team, or as an admin.
type Token struct {
	ID         string     `json:"id"`
	Team       string     `json:"team,omitempty" doc:"Absent for an admin's."`
	Name       string     `json:"name"`
	Role       Role       `json:"role" enum:"admin,owner,member,viewer"`
	CreatedAt  time.Time  `json:"created_at"`
	ExpiresAt  *time.Time `json:"expires_at,omitempty" doc:"Absent: never."`
	Expired    bool       `json:"expired,omitempty"`
	LastUsedAt *time.Time `json:"last_used_at,omitempty" doc:"To the minute."`
	CreatedBy  string     `json:"created_by,omitempty" doc:"person/NAME, token/ID or admin. Absent if that is not known."`
	Origin     string     `json:"origin,omitempty" doc:"Who began the chain of tokens that led to this one. It equals created_by, unless a token made this one."`
}

// IssuedToken is a new token with its secret.
type IssuedToken struct {
	Token
	Secret string `json:"secret" doc:"Shown only this once."`
}

// NewAdminToken asks for an admin's token.
type NewAdminToken struct {
	Name             string `json:"name" doc:"Who or what will hold it. It need not be unique."`
	ExpiresInSeconds *int64 `json:"expires_in_seconds,omitempty" doc:"Never, by default. A token never outlasts the one that made it."`
}

// NewToken asks for a team's token.
type NewToken struct {
	NewAdminToken
	Role Role `json:"role" enum:"owner,member,viewer"`
}

// These operations have a method of the same name on Client.
var (
	CreateToken = Operation{
		Route: "POST /v1/teams/{name}/tokens", Summary: "Create token", Status: http.StatusCreated, Role: RoleOwner,
		Action:      "token.create",
		Description: "A team can have 100, counting those that expired in the last 30 days.",
	}
	ListTokens = Operation{
		Route: "GET /v1/teams/{name}/tokens", Summary: "List tokens", Status: http.StatusOK, Role: RoleOwner,
		Description: "A token that has expired stays listed for 30 days.",
	}
	DeleteToken = Operation{
		Route: "DELETE /v1/teams/{name}/tokens/{id}", Summary: "Delete token", Status: http.StatusNoContent, Role: RoleOwner,
		Action: "token.delete",
	}
	CreateAdminToken = Operation{
		Route: "POST /v1/admin-tokens", Summary: "Create admin token", Status: http.StatusCreated, Role: RoleAdmin,
		Action: "token.create",
	}
	ListAdminTokens = Operation{
		Route: "GET /v1/admin-tokens", Summary: "List admin tokens", Status: http.StatusOK, Role: RoleAdmin,
	}
	DeleteAdminToken = Operation{
		Route: "DELETE /v1/admin-tokens/{id}", Summary: "Delete admin token", Status: http.StatusNoContent, Role: RoleAdmin,
		Action: "token.delete",
	}
)

// CreateToken gives a team another token.
func (c Client) CreateToken(ctx context.Context, team string, request NewToken) (IssuedToken, error) {
	return call[IssuedToken](ctx, c, CreateToken.at(team), request)
}

// ListTokens lists a team's tokens, without their secrets.
func (c Client) ListTokens(ctx context.Context, team string, page PageRequest) (Page[Token], error) {
	return call[Page[Token]](ctx, c, ListTokens.at(team).with(page), nil)
}

// DeleteToken removes one of a team's tokens.
func (c Client) DeleteToken(ctx context.Context, team, id string) error {
	return c.send(ctx, DeleteToken.at(team, id), nil, nil)
}

// CreateAdminToken makes a token that may do everything.
func (c Client) CreateAdminToken(ctx context.Context, request NewAdminToken) (IssuedToken, error) {
	return call[IssuedToken](ctx, c, CreateAdminToken.at(), request)
}

// ListAdminTokens lists the admins' tokens, apart from tenantd's own.
func (c Client) ListAdminTokens(ctx context.Context, page PageRequest) (Page[Token], error) {
	return call[Page[Token]](ctx, c, ListAdminTokens.at().with(page), nil)
}

// DeleteAdminToken removes an admin's token.
func (c Client) DeleteAdminToken(ctx context.Context, id string) error {
	return c.send(ctx, DeleteAdminToken.at(id), nil, nil)
}
