package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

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
	all, err := s.teams(ctx)
	return showList(s, all, err, header, func(t api.Team) row {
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
	team, err := s.client.GetTeam(ctx, string(c.Name))
	return show(s, team, err, describeTeam)
}

type createTeam struct {
	Name        string `arg:"" help:"A name for the team."`
	Description string `placeholder:"TEXT" help:"One line about it."`
	budgetFlags
}

func (c *createTeam) Run(ctx context.Context, s *session) error {
	budget := api.Budget{MemoryBytes: c.Memory.Value, OpsPerSecond: c.OpsPerSecond.Value}
	team, err := s.client.CreateTeam(ctx, api.NewTeam{Name: c.Name, Description: c.Description, Budget: budget})
	return show(s, team, err, describeTeam)
}

type updateTeam struct {
	Name        name    `arg:"" predictor:"team" help:"The team."`
	Description *string `placeholder:"TEXT" help:"One line about it."`
	budgetFlags
}

func (c *updateTeam) Run(ctx context.Context, s *session) error {
	budget := api.BudgetPatch{MemoryBytes: api.Limit(c.Memory), OpsPerSecond: api.Limit(c.OpsPerSecond)}
	patch := api.TeamPatch{Description: c.Description, Budget: budget}
	if patch == (api.TeamPatch{}) {
		return errNoChange
	}
	team, err := s.client.UpdateTeam(ctx, string(c.Name), patch)
	return show(s, team, err, describeTeam)
}

type deleteTeam struct {
	Name name `arg:"" predictor:"team" help:"The team."`
}

func (c *deleteTeam) Run(ctx context.Context, s *session) error {
	err := s.client.DeleteTeam(ctx, string(c.Name))
	return s.confirm(err, fmt.Sprintf("Deleted team %s.", c.Name))
}

func describeTeam(t api.Team) []table {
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

// teams returns every page of the list.
func (s *session) teams(ctx context.Context) ([]api.Team, error) {
	return api.All(func(page api.PageRequest) (api.Page[api.Team], error) { return s.client.ListTeams(ctx, page) })
}
