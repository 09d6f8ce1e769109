package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type membersCommand struct {
	connection
	List   listMembers  `cmd:"" help:"List a team's members."`
	Add    addMember    `cmd:"" help:"Give a person, or everybody in a group, a role."`
	Update updateMember `cmd:"" help:"Change a member's role."`
	Remove removeMember `cmd:"" help:"Take a member out of the team."`
}

func memberHeader() row { return row{"ID", "EMAIL", "GROUP", "ROLE", "REVISION"} }

func summarizeMember(m api.Member) row {
	return row{m.ID, m.Email, m.Group, string(m.Role), m.Revision}
}

func describeMember(m api.Member) []table { return []table{{memberHeader(), summarizeMember(m)}} }

type listMembers struct{ ofTeam }

func (c *listMembers) Run(ctx context.Context, s *session) error {
	all, err := s.members(ctx, string(c.Team))
	return showList(s, all, err, memberHeader(), summarizeMember)
}

type addMember struct {
	ofTeam
	Email string   `xor:"who" required:"" placeholder:"ADDRESS" help:"A person, by an address that the identity provider has verified."`
	Group string   `xor:"who" required:"" placeholder:"NAME" help:"One of the provider's groups."`
	Role  api.Role `required:"" placeholder:"ROLE" help:"owner, member or viewer."`
}

func (c *addMember) Run(ctx context.Context, s *session) error {
	member, err := s.client.AddMember(ctx, string(c.Team), api.NewMember{Email: c.Email, Group: c.Group, Role: c.Role})
	return show(s, member, err, describeMember)
}

type oneMember struct {
	ofTeam
	ID name `arg:"" help:"The member's id, as list shows it."`
}

type updateMember struct {
	oneMember
	Role api.Role `required:"" placeholder:"ROLE" help:"owner, member or viewer."`
}

func (c *updateMember) Run(ctx context.Context, s *session) error {
	member, err := s.client.UpdateMember(ctx, string(c.Team), string(c.ID), api.MemberPatch{Role: c.Role})
	return show(s, member, err, describeMember)
}

type removeMember struct{ oneMember }

func (c *removeMember) Run(ctx context.Context, s *session) error {
	err := s.client.RemoveMember(ctx, string(c.Team), string(c.ID))
	return s.confirm(err, fmt.Sprintf("Removed member %s from team %s.", c.ID, c.Team))
}

// members returns every page of the list.
func (s *session) members(ctx context.Context, team string) ([]api.Member, error) {
	return api.All(func(page api.PageRequest) (api.Page[api.Member], error) { return s.client.ListMembers(ctx, team, page) })
}
