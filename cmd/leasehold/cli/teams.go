package cli

import (
	"context"
	"fmt"
	"net/http"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/service"
)

const teamsPath = "/v1/teams"

type teamsCommand struct {
	connection
	List   listTeams  `cmd:"" help:"List teams."`
	Show   showTeam   `cmd:"" help:"Show a team and how much of its budget is reserved."`
	Create createTeam `cmd:"" help:"Create a team."`
	Update updateTeam `cmd:"" help:"Change a team's budget or description."`
	Report reportTeam `cmd:"" help:"Show what its tenants reserved and used in a month."`
	Delete deleteTeam `cmd:"" help:"Delete a team that has no tenants."`
}

// ofTeam is the argument of a verb that is about a part of one team.
type ofTeam struct {
	Team name `arg:"" predictor:"team" help:"The team."`
}

type budgetFlags struct {
	Memory       sizeLimit  `placeholder:"SIZE" help:"The most that its tenants' memory quotas may add up to, or unlimited."`
	OpsPerSecond countLimit `placeholder:"N" help:"The most that its tenants' operation quotas may add up to, or unlimited."`
}

type listTeams struct{}

func (listTeams) Run(ctx context.Context, s *session) error {
	header := row{"NAME", "TENANTS", "MEMORY", "MEMORY-BUDGET", "OPS/S", "OPS/S-BUDGET"}
	return list(ctx, s, teamsPath, nil, header, func(t service.Team) row {
		return row{
			t.Name, countText(t.Tenants),
			units.ExactSize(t.Reserved.MemoryBytes), units.Limit(t.Budget.MemoryBytes, units.ExactSize),
			countText(t.Reserved.OpsPerSecond), units.Limit(t.Budget.OpsPerSecond, countText),
		}
	})
}

type showTeam struct {
	Name name `arg:"" predictor:"team" help:"The team."`
}

func (c *showTeam) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodGet, c.Name.under(teamsPath), nil, describeTeam)
}

type createTeam struct {
	Name        string `arg:"" help:"A name for the team."`
	Description string `placeholder:"TEXT" help:"One line about it."`
	budgetFlags
}

func (c *createTeam) Run(ctx context.Context, s *session) error {
	budget := service.Budget{MemoryBytes: c.Memory.Value, OpsPerSecond: c.OpsPerSecond.Value}
	return show(ctx, s, http.MethodPost, teamsPath, service.NewTeam{Name: c.Name, Description: c.Description, Budget: budget}, describeTeam)
}

type updateTeam struct {
	Name        name    `arg:"" predictor:"team" help:"The team."`
	Description *string `placeholder:"TEXT" help:"One line about it."`
	budgetFlags
}

func (c *updateTeam) Run(ctx context.Context, s *session) error {
	budget := service.BudgetPatch{MemoryBytes: service.Limit(c.Memory), OpsPerSecond: service.Limit(c.OpsPerSecond)}
	patch := service.TeamPatch{Description: c.Description, Budget: budget}
	if patch == (service.TeamPatch{}) {
		return errNoChange
	}
	return show(ctx, s, http.MethodPatch, c.Name.under(teamsPath), patch, describeTeam)
}

type deleteTeam struct {
	Name name `arg:"" predictor:"team" help:"The team."`
}

func (c *deleteTeam) Run(ctx context.Context, s *session) error {
	return s.remove(ctx, c.Name.under(teamsPath), fmt.Sprintf("Deleted team %s.", c.Name))
}

func describeTeam(t service.Team) []table {
	return []table{{
		{"name", t.Name},
		{"description", t.Description},
		{"tenants", countText(t.Tenants)},
		{"memory", units.ExactSize(t.Reserved.MemoryBytes) + " of " + units.Limit(t.Budget.MemoryBytes, units.ExactSize)},
		{"ops-per-second", countText(t.Reserved.OpsPerSecond) + " of " + units.Limit(t.Budget.OpsPerSecond, countText)},
		{"created", timeText(t.CreatedAt)},
		{"revision", t.Revision},
	}}
}
