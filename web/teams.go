package web

import (
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

func (c *console) routeTeams() {
	c.page("/teams", api.ListTeams, func(v *visit) (reply, error) {
		teams, err := c.service.Teams.List(v.ctx, v.paging())
		return show("teams", "Teams", teams), err
	})
	c.action("/teams", api.CreateTeam, "/teams", func(v *visit) (reply, error) {
		team, err := create(v, c.service.Teams.Create, api.NewTeam{Name: v.form.text("name"), Description: v.form.text("description"), Budget: v.form.budget()})
		return redirect{"/teams/" + team.Name + "/people", "Team " + team.Name + " is created. Give it members or a token."}, err
	})

	const page = "/teams/{name}"
	c.page(page, api.GetTeam, teamPage("team", "Budget", func(v *visit) (api.Page[api.BudgetRequest], error) {
		return c.service.Teams.BudgetRequests(v.ctx, v.name(), "", api.PageRequest{Limit: 10})
	}))
	c.action(page, api.UpdateTeam, page, func(v *visit) (reply, error) {
		_, err := update(v, c.service.Teams.Update, api.TeamPatch{Description: word[string](v.form, "description"), Budget: v.form.budgetPatch()})
		return v.done("The team is saved."), err
	})
	c.action(page+"/delete", api.DeleteTeam, page, confirmed(func(v *visit) (confirmation, error) {
		return confirmation{
			Title: "Delete team " + v.name() + "?", Consequence: "Its members, tokens and usage reports go with it.", Button: "Delete the team", Word: v.name(),
		}, nil
	}, func(v *visit) (reply, error) {
		return redirect{"/teams", "Team " + v.name() + " is deleted."}, c.service.Teams.Delete(v.ctx, v.name(), v.revisions())
	}))

	report := func(v *visit) (api.UsageReport, error) {
		return c.service.Teams.UsageReport(v.ctx, v.name(), v.query("month"))
	}
	c.page(page+"/usage", api.GetUsageReport, teamPage("report", "Usage", func(v *visit) (monthly, error) {
		whole, err := report(v)
		return pageOfReport(whole, v.query("cursor")), err
	}))
	c.page(page+"/usage.csv", api.GetUsageReportCSV, func(v *visit) (reply, error) {
		usage, err := report(v)
		return file{"text/csv; charset=utf-8", usage.FileName(), usage.CSV()}, err
	})
}

// monthly is a report with one page of its tenants.
type monthly struct {
	api.UsageReport
	Next   string
	Months []string
}

// pageOfReport returns one page of a report. The cursor is a line's number and not a name, since a deleted tenant's name
// can occur again.
func pageOfReport(report api.UsageReport, cursor string) monthly {
	page := monthly{UsageReport: report}
	from, _ := strconv.Atoi(cursor) // Any other cursor means the start.
	from = min(max(from, 0), len(report.Tenants))
	page.Tenants = report.Tenants[from:]
	if len(page.Tenants) > pageSize {
		page.Tenants, page.Next = page.Tenants[:pageSize], strconv.Itoa(from+pageSize)
	}
	now := time.Now().UTC()
	for back := range 13 {
		page.Months = append(page.Months, now.AddDate(0, -back, 1-now.Day()).Format(api.MonthLayout))
	}
	if !slices.Contains(page.Months, report.Month) { // Otherwise the form would select another month than the page shows.
		page.Months = append(page.Months, report.Month)
	}
	return page
}

func (s *submission) budgetPatch() api.BudgetPatch {
	return api.BudgetPatch{MemoryBytes: s.limit("budget.memory_bytes", units.ParseSize), OpsPerSecond: s.limit("budget.ops_per_second", units.ParseCount)}
}

func (s *submission) budget() api.Budget {
	patch := s.budgetPatch()
	return api.Budget{MemoryBytes: patch.MemoryBytes.Value, OpsPerSecond: patch.OpsPerSecond.Value}
}

// teamPage is the handler of a page under a team's heading.
func teamPage[T any](template, title string, load func(*visit) (T, error)) handler {
	return func(v *visit) (reply, error) {
		team, err := v.service.Teams.Get(v.ctx, v.name())
		if err != nil {
			return nil, err
		}
		data, err := load(v)
		return show(template, title+" · "+team.Name, struct {
			Team api.Team
			Of   T
		}{team, data}), err
	}
}
