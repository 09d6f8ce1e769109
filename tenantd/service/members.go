package service

import (
	"cmp"
	"context"
	"net/mail"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

const maxMembers = 500

// NewMember gives a role to a person, or to everybody in a group.
type NewMember struct {
	Email string    `json:"email,omitempty" doc:"A person, by an address that the identity provider has verified."`
	Group string    `json:"group,omitempty" doc:"In place of email, one of the provider's groups."`
	Role  auth.Role `json:"role" enum:"owner,member,viewer"`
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
	Role auth.Role `json:"role" enum:"owner,member,viewer"`
}

func presentMember(m store.Member) Member {
	return Member{m.ID, NewMember{m.Email, m.Group, m.Role}, m.CreatedAt.UTC(), revise(m.ID, m.Role)}
}

// Check returns what is wrong with the request, whatever the registry holds.
func (n NewMember) Check() error {
	var c checker
	if (n.Email == "") == (n.Group == "") {
		c.fail("email", "give either email or group")
	}
	if address, err := mail.ParseAddress(n.Email); n.Email != "" && (err != nil || address.Address != n.Email) {
		c.fail("email", "must be an address such as name@example.com")
	} else {
		c.word("email", n.Email)
	}
	c.sentence("group", n.Group)
	c.teamRole(n.Role)
	return c.err()
}

// AddMember gives a team another member. It counts from the person's next request.
func (s *Service) AddMember(ctx context.Context, name string, request NewMember) (Member, error) {
	request.Email, request.Group = strings.ToLower(strings.TrimSpace(request.Email)), strings.TrimSpace(request.Group)
	if err := request.Check(); err != nil {
		return Member{}, err
	}
	return create(ctx, s, func(tx store.Tx) (Member, error) {
		team, err := find(ctx, "team", name, tx.Team)
		if err != nil {
			return Member{}, err
		}
		existing, err := tx.MemberPage(ctx, team.ID, store.Page{Limit: maxMembers})
		switch {
		case err != nil:
			return Member{}, err
		case slices.ContainsFunc(existing, func(m store.Member) bool { return m.Email == request.Email && m.Group == request.Group }):
			return Member{}, refuse(Conflict, "%q is in team %s already; change the role there", cmp.Or(request.Email, request.Group), name)
		case len(existing) == maxMembers:
			return Member{}, refuse(Conflict, "team %s has the most members allowed (%d); use a group for them", name, maxMembers)
		}
		member, err := tx.InsertMember(ctx, store.Member{ID: auth.NewID(), TeamID: team.ID, Email: request.Email, Group: request.Group, Role: request.Role})
		if err != nil {
			return Member{}, err
		}
		return presentMember(member), auditTeam(ctx, tx, team, "member.create", nil, presentMember(member))
	})
}

// Members lists a team's members.
func (s *Service) Members(ctx context.Context, name string, page PageRequest) (Page[Member], error) {
	team, err := find(ctx, "team", name, s.Store.Team)
	if err != nil {
		return Page[Member]{}, err
	}
	return list(page, func(p store.Page) ([]store.Member, error) { return s.Store.MemberPage(ctx, team.ID, p) },
		func(m store.Member) string { return m.ID }, presentMember)
}

// UpdateMember changes a member's role.
func (s *Service) UpdateMember(ctx context.Context, name, id string, patch MemberPatch) (after Member, err error) {
	var c checker
	if c.teamRole(patch.Role); c.err() != nil {
		return Member{}, c.err()
	}
	err = s.changeMember(ctx, name, id, func(tx store.Tx, team store.Team, member store.Member) error {
		before := presentMember(member)
		member.Role = patch.Role
		after = presentMember(member)
		return cmp.Or(tx.UpdateMember(ctx, member), auditTeam(ctx, tx, team, "member.update", before, after))
	})
	return after, err
}

// RemoveMember takes a member out of a team.
func (s *Service) RemoveMember(ctx context.Context, name, id string) error {
	return s.changeMember(ctx, name, id, func(tx store.Tx, team store.Team, member store.Member) error {
		return cmp.Or(tx.DeleteMember(ctx, id), auditTeam(ctx, tx, team, "member.delete", presentMember(member), nil))
	})
}

func (s *Service) changeMember(ctx context.Context, name, id string, change func(store.Tx, store.Team, store.Member) error) error {
	return s.write(ctx, func(tx store.Tx) error {
		team, err := find(ctx, "team", name, tx.Team)
		if err != nil {
			return err
		}
		member, err := findPart("team "+name, "member", id, func() (store.Member, error) { return tx.Member(ctx, team.ID, id) })
		if err := cmp.Or(err, presentMember(member).check(ctx)); err != nil {
			return err
		}
		return change(tx, team, member)
	})
}
