package cli

import (
	"context"
	"fmt"
	"net/http"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/service"
)

type membersCommand struct {
	connection
	List   listMembers  `cmd:"" help:"List a team's members."`
	Add    addMember    `cmd:"" help:"Give a person, or everybody in a group, a role."`
	Update updateMember `cmd:"" help:"Change a member's role."`
	Remove removeMember `cmd:"" help:"Take a member out of the team."`
}

func membersPath(team name) string { return team.under(teamsPath) + "/members" }

func memberHeader() row { return row{"ID", "EMAIL", "GROUP", "ROLE", "REVISION"} }

func summarizeMember(m service.Member) row {
	return row{m.ID, m.Email, m.Group, string(m.Role), m.Revision}
}

func describeMember(m service.Member) []table { return []table{{memberHeader(), summarizeMember(m)}} }

type listMembers struct{ ofTeam }

func (c *listMembers) Run(ctx context.Context, s *session) error {
	return list(ctx, s, membersPath(c.Team), nil, memberHeader(), summarizeMember)
}

type addMember struct {
	ofTeam
	Email string    `xor:"who" required:"" placeholder:"ADDRESS" help:"A person, by an address that the identity provider has verified."`
	Group string    `xor:"who" required:"" placeholder:"NAME" help:"One of the provider's groups."`
	Role  auth.Role `required:"" placeholder:"ROLE" help:"owner, member or viewer."`
}

func (c *addMember) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodPost, membersPath(c.Team), service.NewMember{Email: c.Email, Group: c.Group, Role: c.Role}, describeMember)
}

type oneMember struct {
	ofTeam
	ID name `arg:"" help:"The member's id, as list shows it."`
}

type updateMember struct {
	oneMember
	Role auth.Role `required:"" placeholder:"ROLE" help:"owner, member or viewer."`
}

func (c *updateMember) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodPatch, c.ID.under(membersPath(c.Team)), service.MemberPatch{Role: c.Role}, describeMember)
}

type removeMember struct{ oneMember }

func (c *removeMember) Run(ctx context.Context, s *session) error {
	return s.remove(ctx, c.ID.under(membersPath(c.Team)), fmt.Sprintf("Removed member %s from team %s.", c.ID, c.Team))
}
