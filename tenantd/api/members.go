package api

import (
	"context"
	"net/http"
	"time"
)

// NewMember gives a role to a person, or to everybody in a group.
type NewMember struct {
	Email string `json:"email,omitempty" doc:"A person, by an address that the identity provider has verified."`
	Group string `json:"group,omitempty" doc:"In place of email, one of the provider's groups."`
	Role  Role   `json:"role" enum:"owner,member,viewer"`
}

// Member is somebody's role in a team.
type Member struct {
	ID string `json:"id"`
	NewMember
	CreatedAt time.Time `json:"created_at"`
	Revised
}

// MemberPatch changes a member.
type MemberPatch struct {
	Role Role `json:"role" enum:"owner,member,viewer"`
}

// These operations have a method of the same name on Client.
var (
	AddMember = Operation{
		Route: "POST /v1/teams/{name}/members", Summary: "Add member", Status: http.StatusCreated, Role: RoleOwner,
		Action: "member.create",
	}
	ListMembers = Operation{
		Route: "GET /v1/teams/{name}/members", Summary: "List members", Status: http.StatusOK, Role: RoleViewer,
	}
	UpdateMember = Operation{
		Route: "PATCH /v1/teams/{name}/members/{id}", Summary: "Update member", Status: http.StatusOK, Role: RoleOwner,
		Action: "member.update", Guarded: true,
	}
	RemoveMember = Operation{
		Route: "DELETE /v1/teams/{name}/members/{id}", Summary: "Remove member", Status: http.StatusNoContent, Role: RoleOwner,
		Action: "member.delete", Guarded: true,
	}
)

// AddMember gives a person or a group a role in a team.
func (c Client) AddMember(ctx context.Context, team string, request NewMember) (Member, error) {
	return call[Member](ctx, c, AddMember.at(team), request)
}

// ListMembers lists a team's members.
func (c Client) ListMembers(ctx context.Context, team string, page PageRequest) (Page[Member], error) {
	return call[Page[Member]](ctx, c, ListMembers.at(team).with(page), nil)
}

// UpdateMember changes a member's role.
func (c Client) UpdateMember(ctx context.Context, team, id string, patch MemberPatch) (Member, error) {
	return call[Member](ctx, c, UpdateMember.at(team, id), patch)
}

// RemoveMember takes a member out of a team.
func (c Client) RemoveMember(ctx context.Context, team, id string) error {
	return c.send(ctx, RemoveMember.at(team, id), nil, nil)
}
