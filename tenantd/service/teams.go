package service

import (
	"context"
	"encoding/json"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// maxBudget is the largest integer that every JSON parser reads exactly.
const maxBudget = 1<<53 - 1

// Team owns tenants.
type Team struct {
	Name      string    `json:"name"`
	Budget    Budget    `json:"budget"`
	Reserved  Reserved  `json:"reserved" doc:"The sum of its tenants' quotas."`
	Tenants   int       `json:"tenants"`
	CreatedAt time.Time `json:"created_at"`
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
	Name   string `json:"name"`
	Budget Budget `json:"budget,omitzero"`
}

// TeamPatch changes the fields that it gives.
type TeamPatch struct {
	Budget BudgetPatch `json:"budget,omitzero"`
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
		Name:      t.Name,
		Budget:    Budget{t.BudgetMemoryBytes, t.BudgetOpsPerSecond},
		Reserved:  Reserved{t.MemoryBytes, t.OpsPerSecond},
		Tenants:   t.Tenants,
		CreatedAt: t.CreatedAt.UTC(),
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

// CreateTeam adds a team.
func (s *Service) CreateTeam(ctx context.Context, request NewTeam) (Team, error) {
	var c checker
	c.name("name", request.Name)
	c.budget(request.Budget)
	if err := c.err(); err != nil {
		return Team{}, err
	}
	team := store.Team{Name: request.Name, BudgetMemoryBytes: request.Budget.MemoryBytes, BudgetOpsPerSecond: request.Budget.OpsPerSecond}
	err := s.write(ctx, func(tx store.Tx) (err error) {
		if err := vacant(ctx, "team", team.Name, tx.Team); err != nil {
			return err
		}
		if err := tx.InsertTeam(ctx, team); err != nil {
			return err
		}
		team, err = tx.Team(ctx, team.Name)
		return err
	})
	return presentTeam(team), err
}

// Team returns a team.
func (s *Service) Team(ctx context.Context, name string) (Team, error) {
	team, err := find(ctx, "team", name, s.Store.Team)
	return presentTeam(team), err
}

// Teams lists by name the teams that the caller sees.
func (s *Service) Teams(ctx context.Context, page PageRequest) (Page[Team], error) {
	only, err := s.listedTeam(ctx, "")
	if err != nil {
		return Page[Team]{}, err
	}
	return list(page, func(p store.Page) ([]store.Team, error) { return s.Store.TeamPage(ctx, only.Name, p) },
		func(t store.Team) string { return t.Name }, presentTeam)
}

// UpdateTeam changes a team's budget, but not to below what it has reserved.
func (s *Service) UpdateTeam(ctx context.Context, name string, patch TeamPatch) (Team, error) {
	memory, ops := patch.Budget.MemoryBytes, patch.Budget.OpsPerSecond
	var c checker
	c.budget(Budget{memory.Value, ops.Value})
	if err := c.err(); err != nil {
		return Team{}, err
	}
	var team store.Team
	err := s.write(ctx, func(tx store.Tx) (err error) {
		if team, err = find(ctx, "team", name, tx.Team); err != nil {
			return err
		}
		if memory.Given {
			team.BudgetMemoryBytes = memory.Value
		}
		if ops.Given {
			team.BudgetOpsPerSecond = ops.Value
		}
		if err := checkBudget(team, "budget", snapshot.Quota{}, snapshot.Quota{}); err != nil {
			return err
		}
		return tx.UpdateTeam(ctx, team)
	})
	return presentTeam(team), err
}

// DeleteTeam removes a team that has no tenants.
func (s *Service) DeleteTeam(ctx context.Context, name string) error {
	return s.write(ctx, func(tx store.Tx) error {
		team, err := find(ctx, "team", name, tx.Team)
		if err != nil {
			return err
		}
		if team.Tenants > 0 {
			return refuse(Conflict, "team %s still has tenants (%d); delete them first", name, team.Tenants)
		}
		return tx.DeleteTeam(ctx, team.ID)
	})
}

// checkBudget checks that a team stays within its budget when one of its
// quotas changes. A refusal blames a field of the given object.
func checkBudget(team store.Team, object string, from, to snapshot.Quota) error {
	memory := team.MemoryBytes - from.MemoryBytes + to.MemoryBytes
	if budget := team.BudgetMemoryBytes; budget != nil && memory > *budget {
		return refuseField(Conflict, object+".memory_bytes", "the memory quotas of team %s would come to %s, which is %s over its budget of %s",
			team.Name, humanize.IBytes(uint64(memory)), humanize.IBytes(uint64(memory-*budget)), humanize.IBytes(uint64(*budget)))
	}
	ops := team.OpsPerSecond - from.OpsPerSecond + to.OpsPerSecond
	if budget := team.BudgetOpsPerSecond; budget != nil && ops > *budget {
		return refuseField(Conflict, object+".ops_per_second", "the quotas of team %s would come to %d operations a second, which is %d over its budget of %d",
			team.Name, ops, ops-*budget, *budget)
	}
	return nil
}
