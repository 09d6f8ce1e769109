package service

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/store"
)

// maxBudget is the largest integer that every JSON parser reads exactly.
const maxBudget = 1<<53 - 1

// Team owns tenants.
type Team struct {
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Budget      Budget    `json:"budget"`
	Reserved    Reserved  `json:"reserved" doc:"The sum of its tenants' quotas."`
	Tenants     int       `json:"tenants"`
	CreatedAt   time.Time `json:"created_at"`
	Revised
}

// Budget bounds the sum of a team's quotas.
type Budget struct {
	MemoryBytes  *int64 `json:"memory_bytes,omitempty" doc:"Absent: unlimited."`
	OpsPerSecond *int64 `json:"ops_per_second,omitempty" doc:"Absent: unlimited."`
}

// Reserved is how much of a budget is taken.
type Reserved struct {
	MemoryBytes  int64 `json:"memory_bytes"`
	OpsPerSecond int64 `json:"ops_per_second"`
}

// NewTeam asks for a team.
type NewTeam struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Budget      Budget `json:"budget,omitzero"`
}

// TeamPatch changes the fields that it gives.
type TeamPatch struct {
	Description *string     `json:"description,omitempty"`
	Budget      BudgetPatch `json:"budget,omitzero"`
}

// BudgetPatch changes the limits that it gives.
type BudgetPatch struct {
	MemoryBytes  Limit `json:"memory_bytes,omitzero" doc:"null: unlimited."`
	OpsPerSecond Limit `json:"ops_per_second,omitzero" doc:"null: unlimited."`
}

// Limit is a number, null for no limit, or not given.
type Limit struct {
	Given bool
	Value *int64
}

// MarshalJSON implements json.Marshaler.
func (l Limit) MarshalJSON() ([]byte, error) { return json.Marshal(l.Value) }

// UnmarshalJSON implements json.Unmarshaler.
func (l *Limit) UnmarshalJSON(data []byte) error {
	l.Given = true
	return json.Unmarshal(data, &l.Value)
}

func presentTeam(t store.Team) Team {
	return Team{
		Name:        t.Name,
		Description: t.Description,
		Budget:      Budget{t.BudgetMemoryBytes, t.BudgetOpsPerSecond},
		Reserved:    Reserved{t.MemoryBytes, t.OpsPerSecond},
		Tenants:     t.Tenants,
		CreatedAt:   t.CreatedAt.UTC(),
		Revised:     revise(t.ID, t.Description, t.BudgetMemoryBytes, t.BudgetOpsPerSecond),
	}
}

func (c *checker) budget(b Budget) {
	if b.MemoryBytes != nil {
		c.between("budget.memory_bytes", *b.MemoryBytes, 0, maxBudget)
	}
	if b.OpsPerSecond != nil {
		c.between("budget.ops_per_second", *b.OpsPerSecond, 0, maxBudget)
	}
}

// Check returns what is wrong with the request, whatever the registry holds.
func (n NewTeam) Check() error {
	var c checker
	c.name("name", n.Name)
	c.sentence("description", n.Description)
	c.budget(n.Budget)
	return c.err()
}

// CreateTeam adds a team.
func (s *Service) CreateTeam(ctx context.Context, request NewTeam) (Team, error) {
	if err := request.Check(); err != nil {
		return Team{}, err
	}
	return create(ctx, s, func(tx store.Tx) (Team, error) {
		if err := vacant(ctx, "team", request.Name, tx.Team); err != nil {
			return Team{}, err
		}
		if err := tx.InsertTeam(ctx, store.Team{
			Name: request.Name, Description: request.Description, BudgetMemoryBytes: request.Budget.MemoryBytes, BudgetOpsPerSecond: request.Budget.OpsPerSecond,
		}); err != nil {
			return Team{}, err
		}
		team, err := tx.Team(ctx, request.Name)
		if err != nil {
			return Team{}, err
		}
		return presentTeam(team), auditTeam(ctx, tx, team, "team.create", nil, presentTeam(team))
	})
}

// Team returns a team.
func (s *Service) Team(ctx context.Context, name string) (Team, error) {
	team, err := find(ctx, "team", name, s.Store.Team)
	return presentTeam(team), err
}

// Teams lists by name the teams that the caller sees.
func (s *Service) Teams(ctx context.Context, page PageRequest) (Page[Team], error) {
	scope, err := s.scope(ctx, "")
	if err != nil {
		return Page[Team]{}, err
	}
	return list(page, func(p store.Page) ([]store.Team, error) { return s.Store.TeamPage(ctx, scope, p) },
		func(t store.Team) string { return t.Name }, presentTeam)
}

// UpdateTeam changes a team. Its budget cannot go below what it has reserved.
func (s *Service) UpdateTeam(ctx context.Context, name string, patch TeamPatch) (team Team, err error) {
	memory, ops := patch.Budget.MemoryBytes, patch.Budget.OpsPerSecond
	var c checker
	if c.budget(Budget{memory.Value, ops.Value}); patch.Description != nil {
		c.sentence("description", *patch.Description)
	}
	if err := c.err(); err != nil {
		return Team{}, err
	}
	err = s.write(ctx, func(tx store.Tx) (err error) {
		team, err = changeTeam(ctx, tx, name, func(team *store.Team) {
			if assign(&team.Description, patch.Description); memory.Given {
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

func changeTeam(ctx context.Context, tx store.Tx, name string, change func(*store.Team)) (Team, error) {
	team, err := find(ctx, "team", name, tx.Team)
	if err != nil {
		return Team{}, err
	}
	before := presentTeam(team)
	change(&team)
	if err := cmp.Or(before.check(ctx), checkBudget(team, "budget", snapshot.Quota{}, snapshot.Quota{})); err != nil {
		return Team{}, err
	}
	return presentTeam(team), cmp.Or(tx.UpdateTeam(ctx, team), auditTeam(ctx, tx, team, "team.update", before, presentTeam(team)))
}

// DeleteTeam removes a team that has no tenants.
func (s *Service) DeleteTeam(ctx context.Context, name string) error {
	return s.write(ctx, func(tx store.Tx) error {
		team, err := find(ctx, "team", name, tx.Team)
		if err := cmp.Or(err, presentTeam(team).check(ctx)); err != nil {
			return err
		}
		if team.Tenants > 0 {
			return refuse(Conflict, "team %s still has tenants (%d); delete them first", name, team.Tenants)
		}
		return cmp.Or(tx.DeleteTeam(ctx, team.ID), auditTeam(ctx, tx, team, "team.delete", presentTeam(team), nil))
	})
}

// checkBudget checks that a team stays within its budget when one of its quotas changes.
// A refusal blames a field of the given object, and names a value for it that would pass.
func checkBudget(team store.Team, object string, from, to snapshot.Quota) error {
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
		return refuseField(OverBudget, object+"."+limit.field, "the %s of team %s would be %s over its budget of %s; %s",
			limit.quotas, team.Name, limit.atLeast(limit.asked-left), limit.atMost(*limit.budget), remedy)
	}
	return nil
}
