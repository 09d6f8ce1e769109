package api

import (
	"slices"
)

// Role is what a caller may do. Each includes the one before it.
type Role string

// These are the roles. All but RoleAdmin hold within one team.
const (
	RoleViewer Role = "viewer"
	RoleMember Role = "member"
	RoleOwner  Role = "owner"
	RoleAdmin  Role = "admin"
)

// Includes reports whether r may do all that other may. An unknown role neither
// includes nor is included.
func (r Role) Includes(other Role) bool {
	ranks := []Role{RoleViewer, RoleMember, RoleOwner, RoleAdmin}
	needed := slices.Index(ranks, other)
	return needed >= 0 && slices.Index(ranks, r) >= needed
}
