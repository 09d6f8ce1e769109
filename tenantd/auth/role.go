package auth

import "slices"

// Role is what a caller may do. Each includes the one before it.
type Role string

// The roles. All but Admin hold within one team.
const (
	Viewer Role = "viewer"
	Member Role = "member"
	Owner  Role = "owner"
	Admin  Role = "admin"
)

// Includes reports whether r may do all that other may. An unknown role neither
// includes nor is included.
func (r Role) Includes(other Role) bool {
	ranks := []Role{Viewer, Member, Owner, Admin}
	needed := slices.Index(ranks, other)
	return needed >= 0 && slices.Index(ranks, r) >= needed
}
