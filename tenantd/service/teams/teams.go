// Package teams keeps teams, their members and their budgets, and reports what they used in a month.
package teams

import (
	"cmp"
	"context"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on teams.
type Service struct {
	*commit.Writer
}

// Create adds a team, which has no members yet.
func (s *Service) Create(ctx context.Context, request api.NewTeam, retry commit.Retry) (api.Team, error) {
	if err := check.NewTeam(request); err != nil {
		return api.Team{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.Team, error) {
		if err := access.CheckUnused(ctx, "team", request.Name, tx.Team); err != nil {
			return api.Team{}, err
		}
		if err := tx.InsertTeam(ctx, store.Team{
			Name: request.Name, Description: request.Description, BudgetMemoryBytes: request.Budget.MemoryBytes, BudgetOpsPerSecond: request.Budget.OpsPerSecond,
		}); err != nil {
			return api.Team{}, err
		}
		team, err := tx.Team(ctx, request.Name)
		if err != nil {
			return api.Team{}, err
		}
		return presentTeam(team), audit.RecordObject(ctx, tx, team, api.CreateTeam.Action, nil, presentTeam(team))
	})
}

// Get returns a team.
func (s *Service) Get(ctx context.Context, name string) (api.Team, error) {
	team, err := access.Find(ctx, "team", name, s.Store.Team)
	return presentTeam(team), err
}

// List returns the teams that the caller sees, by name.
func (s *Service) List(ctx context.Context, page api.PageRequest) (api.Page[api.Team], error) {
	scope, err := access.Scope(ctx, s.Store.Reader, "")
	if err != nil {
		return api.Page[api.Team]{}, err
	}
	return present.List(page, func(p store.Page) ([]store.Team, error) { return s.Store.TeamPage(ctx, scope, p) },
		func(t store.Team) string { return t.Name }, presentTeam)
}

// Update changes a team. Its budget cannot go below what it has reserved.
func (s *Service) Update(ctx context.Context, name string, patch api.TeamPatch, revisions commit.Revisions) (team api.Team, err error) {
	memory, ops := patch.Budget.MemoryBytes, patch.Budget.OpsPerSecond
	var c check.Checker
	c.Budget(api.Budget{MemoryBytes: memory.Value, OpsPerSecond: ops.Value})
	if patch.Description != nil {
		c.Sentence("description", *patch.Description)
	}
	if err := c.Err(); err != nil {
		return api.Team{}, err
	}
	err = s.Write(ctx, func(tx store.Tx) (err error) {
		team, err = changeTeam(ctx, tx, name, revisions, func(team *store.Team) {
			check.Assign(&team.Description, patch.Description)
			if memory.Given {
				team.BudgetMemoryBytes = memory.Value
			}
			if ops.Given {
				team.BudgetOpsPerSecond = ops.Value
			}
		})
		return err
	})
	return team, err
}

func changeTeam(ctx context.Context, tx store.Tx, name string, revisions commit.Revisions, change func(*store.Team)) (api.Team, error) {
	team, err := access.Find(ctx, "team", name, tx.Team)
	if err != nil {
		return api.Team{}, err
	}
	before := presentTeam(team)
	change(&team)
	if err := cmp.Or(revisions.Check(before.Revised), CheckBudget(team, "budget", snapshot.Quota{}, snapshot.Quota{})); err != nil {
		return api.Team{}, err
	}
	return presentTeam(team), cmp.Or(tx.UpdateTeam(ctx, team), audit.RecordObject(ctx, tx, team, api.UpdateTeam.Action, before, presentTeam(team)))
}

// Delete removes a team that has no tenants.
func (s *Service) Delete(ctx context.Context, name string, revisions commit.Revisions) error {
	return s.Write(ctx, func(tx store.Tx) error {
		team, err := access.Find(ctx, "team", name, tx.Team)
		if err := cmp.Or(err, revisions.Check(presentTeam(team).Revised)); err != nil {
			return err
		}
		if team.Tenants > 0 {
			return refusal.Conflict.Errorf("team %s still has tenants (%d); delete them first", name, team.Tenants)
		}
		return cmp.Or(tx.DeleteTeam(ctx, team.ID), audit.RecordObject(ctx, tx, team, api.DeleteTeam.Action, presentTeam(team), nil))
	})
}

func presentTeam(t store.Team) api.Team {
	return api.Team{
		Name:        t.Name,
		Description: t.Description,
		Budget:      api.Budget{MemoryBytes: t.BudgetMemoryBytes, OpsPerSecond: t.BudgetOpsPerSecond},
		Reserved:    api.Reserved{MemoryBytes: t.MemoryBytes, OpsPerSecond: t.OpsPerSecond},
		Tenants:     t.Tenants,
		CreatedAt:   t.CreatedAt.UTC(),
		Revised:     present.Revision(t.ID, t.Description, t.BudgetMemoryBytes, t.BudgetOpsPerSecond),
	}
}

// CheckBudget checks that a team stays within its budget when one tenant's quota changes. object is the part of the
// request to blame, "quota" or "budget". The refusal names a value that would pass.
func CheckBudget(team store.Team, object string, from, to snapshot.Quota) error {
	for _, limit := range []struct {
		field, quotas   string
		budget          *int64
		others, asked   int64
		atMost, atLeast func(int64) string
	}{
		{"memory_bytes", "memory quotas", team.BudgetMemoryBytes, team.MemoryBytes - from.MemoryBytes, to.MemoryBytes, units.SizeAtMost, units.SizeAtLeast},
		{"ops_per_second", "quotas of operations", team.BudgetOpsPerSecond, team.OpsPerSecond - from.OpsPerSecond, to.OpsPerSecond, humanize.Comma, humanize.Comma},
	} {
		if limit.budget == nil || limit.others+limit.asked <= *limit.budget {
			continue
		}
		left := *limit.budget - limit.others
		remedy := "there is " + limit.atMost(left) + " left for this tenant"
		if object == "budget" {
			remedy = "the budget must be at least " + limit.atLeast(limit.others)
		}
		return refusal.OverBudget.FieldErrorf(object+"."+limit.field, "the %s of team %s would be %s over its budget of %s; %s",
			limit.quotas, team.Name, limit.atLeast(limit.asked-left), limit.atMost(*limit.budget), remedy)
	}
	return nil
}
