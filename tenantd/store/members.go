package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
)

// Member gives a role in a team to a person, or to everybody in a group.
type Member struct {
	ID     string
	TeamID int64
	Team   string
	// One of Email and Group is empty.
	Email, Group string
	Role         api.Role
	CreatedAt    time.Time
}

const selectMembers = `SELECT m.id, team_id, teams.name, email, group_name, role, m.created_at FROM members m JOIN teams ON teams.id = team_id `

// Member returns one of a team's members.
func (r Reader) Member(ctx context.Context, team int64, id string) (Member, error) {
	return one(ctx, r, "read member", pgx.RowToStructByPos[Member], selectMembers+`WHERE team_id = $1 AND m.id = $2`, team, id)
}

// MemberPage returns one page of a team's members, by id.
func (r Reader) MemberPage(ctx context.Context, team int64, page Page) ([]Member, error) {
	return many(ctx, r, "list members", pgx.RowToStructByPos[Member],
		selectMembers+`WHERE team_id = $1 AND m.id > $2 ORDER BY m.id LIMIT $3`, team, page.After, page.Limit)
}

// Memberships returns every member that matches a person's address or groups, by the team's name.
func (r Reader) Memberships(ctx context.Context, person auth.Person) ([]Member, error) {
	return many(ctx, r, "look for a person's teams", pgx.RowToStructByPos[Member],
		selectMembers+`WHERE email = nullif($1, '') OR group_name = ANY (array_remove($2::text[], '')) ORDER BY teams.name`, person.Email, person.Groups)
}

// InsertMember adds a member, and returns it as stored.
func (tx Tx) InsertMember(ctx context.Context, m Member) (Member, error) {
	if err := tx.exec(ctx, "add member", `INSERT INTO members (id, team_id, email, group_name, role) VALUES ($1, $2, $3, $4, $5)`,
		m.ID, m.TeamID, m.Email, m.Group, m.Role); err != nil {
		return Member{}, err
	}
	return tx.Member(ctx, m.TeamID, m.ID)
}

// UpdateMember stores a member's role.
func (tx Tx) UpdateMember(ctx context.Context, m Member) error {
	return tx.execOne(ctx, "update member", `UPDATE members SET role = $2 WHERE id = $1`, m.ID, m.Role)
}

// DeleteMember removes a member.
func (tx Tx) DeleteMember(ctx context.Context, id string) error {
	return tx.execOne(ctx, "delete member", `DELETE FROM members WHERE id = $1`, id)
}
