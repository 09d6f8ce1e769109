package teams

import (
	"cmp"
	"context"
	"slices"
	"strings"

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

const maxMembers = 500

// AddMember adds a person or a group to a team. The role applies from the person's next request.
func (s *Service) AddMember(ctx context.Context, name string, request api.NewMember, retry commit.Retry) (api.Member, error) {
	request.Email, request.Group = strings.ToLower(strings.TrimSpace(request.Email)), strings.TrimSpace(request.Group)
	if err := check.NewMember(request); err != nil {
		return api.Member{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.Member, error) {
		team, err := access.Find(ctx, "team", name, tx.Team)
		if err != nil {
			return api.Member{}, err
		}
		existing, err := tx.MemberPage(ctx, team.ID, store.Page{Limit: maxMembers})
		switch {
		case err != nil:
			return api.Member{}, err
		case slices.ContainsFunc(existing, func(m store.Member) bool { return m.Email == request.Email && m.Group == request.Group }):
			return api.Member{}, refusal.Conflict.Errorf("%q is in team %s already; change the role there", cmp.Or(request.Email, request.Group), name)
		case len(existing) == maxMembers:
			return api.Member{}, refusal.Conflict.Errorf("team %s has the most members allowed (%d); use a group for them", name, maxMembers)
		}
		member, err := tx.InsertMember(ctx, store.Member{ID: auth.NewID(), TeamID: team.ID, Email: request.Email, Group: request.Group, Role: request.Role})
		if err != nil {
			return api.Member{}, err
		}
		return presentMember(member), audit.RecordObject(ctx, tx, team, api.AddMember.Action, nil, presentMember(member))
	})
}

// Members returns a team's members.
func (s *Service) Members(ctx context.Context, name string, page api.PageRequest) (api.Page[api.Member], error) {
	team, err := access.Find(ctx, "team", name, s.Store.Team)
	if err != nil {
		return api.Page[api.Member]{}, err
	}
	return present.List(page, func(p store.Page) ([]store.Member, error) { return s.Store.MemberPage(ctx, team.ID, p) },
		func(m store.Member) string { return m.ID }, presentMember)
}

// UpdateMember changes a member's role.
func (s *Service) UpdateMember(ctx context.Context, name, id string, patch api.MemberPatch, revisions commit.Revisions) (after api.Member, err error) {
	var c check.Checker
	c.TeamRole(patch.Role)
	if c.Err() != nil {
		return api.Member{}, c.Err()
	}
	err = s.changeMember(ctx, name, id, revisions, func(tx store.Tx, team store.Team, member store.Member) error {
		before := presentMember(member)
		member.Role = patch.Role
		after = presentMember(member)
		return cmp.Or(tx.UpdateMember(ctx, member), audit.RecordObject(ctx, tx, team, api.UpdateMember.Action, before, after))
	})
	return after, err
}

// RemoveMember takes a member out of a team.
func (s *Service) RemoveMember(ctx context.Context, name, id string, revisions commit.Revisions) error {
	return s.changeMember(ctx, name, id, revisions, func(tx store.Tx, team store.Team, member store.Member) error {
		return cmp.Or(tx.DeleteMember(ctx, id), audit.RecordObject(ctx, tx, team, api.RemoveMember.Action, presentMember(member), nil))
	})
}

func (s *Service) changeMember(ctx context.Context, name, id string, revisions commit.Revisions, change func(store.Tx, store.Team, store.Member) error) error {
	return s.Write(ctx, func(tx store.Tx) error {
		team, err := access.Find(ctx, "team", name, tx.Team)
		if err != nil {
			return err
		}
		member, err := access.FindPart("team "+name, "member", id, func() (store.Member, error) { return tx.Member(ctx, team.ID, id) })
		if err := cmp.Or(err, revisions.Check(presentMember(member).Revised)); err != nil {
			return err
		}
		return change(tx, team, member)
	})
}

func presentMember(m store.Member) api.Member {
	return api.Member{
		ID: m.ID, NewMember: api.NewMember{Email: m.Email, Group: m.Group, Role: m.Role}, CreatedAt: m.CreatedAt.UTC(), Revised: present.Revision(m.ID, m.Role),
	}
}
