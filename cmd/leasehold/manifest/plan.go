package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"example.com/leasehold/internal/fielddiff"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
)

// Registry has the existing objects that the caller sees.
type Registry struct {
	Teams   []api.Team
	Tenants []api.Tenant
	// Members has the members of each team that File.TeamsWithMembers names.
	Members map[string][]api.Member
}

// Action is what a step does.
type Action string

// These are the actions. Keep reports an object that the file leaves out, and that pruning would delete.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	Keep   Action = "keep"
)

// stage orders the steps. Budgets are raised and tenants shrink before any tenant grows, so that no budget is exceeded on
// the way. Tenants are deleted as late as possible, so that keys are wiped only after the other steps have succeeded. A
// deletion comes earlier, in makeRoom, only if the budget needs its room.
type stage uint8

const (
	raiseBudgets stage = iota
	changeMembers
	shrinkTenants
	makeRoom
	growTenants
	deleteTenants
	lowerBudgets
)

// Step is one request to the REST API.
type Step struct {
	Action Action `json:"action"`
	// Kind is team, member or tenant.
	Kind    string             `json:"kind"`
	Name    string             `json:"name"`
	Changes []fielddiff.Change `json:"changes,omitempty"`
	// Line is the object's line in the file, or 0 if the file does not have the object.
	Line int `json:"line,omitempty"`

	Path string `json:"-"`
	Body any    `json:"-"`
	// Revision is the object's revision when the plan was made. If an earlier step has the same Path, use the revision from
	// its answer instead.
	Revision string `json:"-"`

	stage stage
}

// TeamsWithMembers returns the names of the teams whose members the file lists.
func (f File) TeamsWithMembers() (names []string) {
	for _, t := range f.teams {
		if t.members != nil {
			names = append(names, t.name)
		}
	}
	return names
}

type planner struct {
	// unlisted is what happens to a tenant or a member that the file leaves out.
	unlisted Action
	// teams are as they will be after the steps so far.
	teams map[string]*api.Team
	// raised has each team's budget after the stage raiseBudgets, and before lowerBudgets.
	raised   map[string]api.Budget
	steps    []Step
	problems Problems
}

// Plan returns the steps in the order in which to take them. With prune, the steps also delete the tenants and members
// that the file leaves out of the teams that it lists. Its error is of the type Problems.
func (f File) Plan(registry Registry, prune bool) ([]Step, error) {
	p := planner{unlisted: Keep, teams: map[string]*api.Team{}, raised: map[string]api.Budget{}, steps: []Step{}}
	if prune {
		p.unlisted = Delete
	}
	for _, t := range registry.Teams {
		p.teams[t.Name] = &t
	}
	listed := map[string]bool{}
	for _, t := range f.teams {
		listed[t.name] = true
		p.planTeam(t)
		p.planMembers(t, registry.Members[t.name])
	}
	existing := map[string]api.Tenant{}
	for _, t := range registry.Tenants {
		existing[t.Name] = t
	}
	for _, t := range f.tenants {
		if p.teams[t.team] == nil {
			p.problems.add(t.line("team"), "there is no team %s that you can see, and the file does not list it", t.team)
		} else if was, ok := existing[t.name]; ok {
			p.updateTenant(t, was)
		} else {
			p.createTenant(t)
		}
		delete(existing, t.name)
	}
	if prune && len(f.teams) == 0 {
		p.problems.add(0, "--prune deletes only from the teams that the file lists under teams, and it lists none")
	}
	var leftOut []api.Tenant
	for _, t := range registry.Tenants {
		if _, left := existing[t.Name]; left && f.listsTenants && listed[t.Team] && t.State != api.TenantDeleting {
			leftOut = append(leftOut, t)
		}
	}
	p.planLeftOut(leftOut)
	p.checkBudgets(f)
	slices.SortStableFunc(p.steps, func(a, b Step) int { return cmp.Compare(a.stage, b.stage) })
	return p.steps, p.problems.err()
}

func (p *planner) planLeftOut(tenants []api.Tenant) {
	for _, t := range tenants {
		step := Step{Action: p.unlisted, Kind: "tenant", Name: t.Name, Path: api.DeleteTenant.Path(t.Name), Revision: t.Revision, stage: deleteTenants}
		budget, reserved := p.raised[t.Team], p.teams[t.Team].Reserved
		if lowers(budget.MemoryBytes, &reserved.MemoryBytes) || lowers(budget.OpsPerSecond, &reserved.OpsPerSecond) {
			step.stage = makeRoom
		}
		p.steps = append(p.steps, step)
		if p.unlisted == Delete {
			p.reserve(t.Team, t.Quota, snapshot.Quota{})
		}
	}
}

func (p *planner) planTeam(t team) {
	step := Step{Kind: "team", Name: t.name, Line: t.line("")}
	now := p.teams[t.name]
	if now == nil {
		request := t.request()
		p.teams[t.name] = &api.Team{Name: t.name, Budget: request.Budget}
		p.create(step, api.CreateTeam.Path(), request, request)
		return
	}
	early, late := t.patch, api.TeamPatch{}
	if lowers(early.Budget.MemoryBytes.Value, now.Budget.MemoryBytes) {
		early.Budget.MemoryBytes, late.Budget.MemoryBytes = api.Limit{}, early.Budget.MemoryBytes
	}
	if lowers(early.Budget.OpsPerSecond.Value, now.Budget.OpsPerSecond) {
		early.Budget.OpsPerSecond, late.Budget.OpsPerSecond = api.Limit{}, early.Budget.OpsPerSecond
	}
	step.Path, step.Revision = api.UpdateTeam.Path(t.name), now.Revision
	update(p, step, raiseBudgets, now, early)
	p.raised[t.name] = api.Budget{MemoryBytes: clone(now.Budget.MemoryBytes), OpsPerSecond: clone(now.Budget.OpsPerSecond)}
	update(p, step, lowerBudgets, now, late)
}

func clone(limit *int64) *int64 {
	if limit == nil {
		return nil
	}
	return new(*limit)
}

// lowers reports whether a limit is lower than another. Nil means unlimited.
func lowers(to, from *int64) bool { return to != nil && (from == nil || *to < *from) }

func (p *planner) planMembers(t team, existing []api.Member) {
	left := slices.Clone(existing)
	for _, m := range t.members {
		step := Step{Kind: "member", Name: memberName(m.NewMember) + " of " + t.name, Line: m.line(""), stage: changeMembers}
		i := slices.IndexFunc(left, func(e api.Member) bool { return e.Email == m.Email && e.Group == m.Group })
		if i < 0 {
			p.create(step, api.AddMember.Path(t.name), m.NewMember, api.MemberPatch{Role: m.Role})
			continue
		}
		step.Path, step.Revision = api.UpdateMember.Path(t.name, left[i].ID), left[i].Revision
		update(p, step, changeMembers, &left[i], api.MemberPatch{Role: m.Role})
		left = slices.Delete(left, i, i+1)
	}
	for _, m := range left {
		p.steps = append(p.steps, Step{
			Action: p.unlisted, Kind: "member", Name: memberName(m.NewMember) + " of " + t.name,
			Path: api.RemoveMember.Path(t.name, m.ID), Revision: m.Revision, stage: changeMembers,
		})
	}
}

func (p *planner) createTenant(t tenant) {
	request := t.request()
	will, err := check.Preview(request)
	p.checkBurst(t.fieldLines, err)
	p.reserve(t.team, snapshot.Quota{}, will.Quota)
	p.create(Step{Kind: "tenant", Name: t.name, Line: t.line(""), stage: growTenants}, api.CreateTenant.Path(), request, request)
}

func (p *planner) updateTenant(t tenant, now api.Tenant) {
	switch {
	case now.State == api.TenantDeleting:
		p.problems.add(t.line(""), "tenant %s is still being deleted", t.name)
	case t.team != now.Team:
		p.problems.add(t.line("team"), "tenant %s belongs to team %s, and that cannot change", t.name, now.Team)
	case len(t.clusters) > 0 && !slices.Equal(slices.Sorted(slices.Values(t.clusters)), slices.Sorted(slices.Values(now.Clusters))):
		p.problems.add(t.line("clusters"), "tenant %s is on %s, which only a migration changes", t.name, strings.Join(now.Clusters, ", "))
	}
	early, late, was := api.TenantPatch{}, t.patch, now.Quota
	now.Mode = cmp.Or(now.NextMode, now.Mode)
	if t.mode != "" && t.mode != now.Mode {
		late.Mode = &t.mode
		if len(t.clusters) > 0 {
			p.problems.add(t.line("mode"), "tenant %s cannot change its mode and stay on %s; leave clusters out", t.name, strings.Join(now.Clusters, ", "))
		}
	}
	if lowers(late.Quota.MemoryBytes, &was.MemoryBytes) {
		// The burst changes in the same step, or the tenant could lose keys between the two steps.
		early.Quota.MemoryBytes, late.Quota.MemoryBytes = late.Quota.MemoryBytes, nil
		early.Quota.BurstMemoryBytes, late.Quota.BurstMemoryBytes = late.Quota.BurstMemoryBytes, nil
	}
	if lowers(late.Quota.OpsPerSecond, &was.OpsPerSecond) {
		early.Quota.OpsPerSecond, late.Quota.OpsPerSecond = late.Quota.OpsPerSecond, nil
	}
	step := Step{Kind: "tenant", Name: t.name, Line: t.line(""), Path: api.UpdateTenant.Path(t.name), Revision: now.Revision}
	p.patchTenant(t.fieldLines, step, shrinkTenants, &now, early)
	p.patchTenant(t.fieldLines, step, growTenants, &now, late)
	p.reserve(t.team, was, now.Quota)
}

// patchTenant is like update, for a tenant, whose burst can change with its memory quota.
func (p *planner) patchTenant(at fieldLines, step Step, when stage, tenant *api.Tenant, patch api.TenantPatch) {
	before := asObject(tenant)
	quota, err := check.PreviewQuota(tenant.Quota, patch.Quota)
	p.checkBurst(at, err)
	overlay(tenant, patch)
	tenant.Quota = quota
	p.addUpdate(step, when, patch, before, asObject(tenant))
}

// checkBurst reports a refusal's error in the burst. Parse cannot always check that field, since it depends on the
// tenant's present memory quota.
func (p *planner) checkBurst(at fieldLines, err error) {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return
	}
	for _, f := range refused.Fields {
		if f.Field == "quota.burst_memory_bytes" {
			p.problems.add(at.line(f.Field), "%s: %s", f.Field, f.Message)
		}
	}
}

func (p *planner) reserve(team string, from, to snapshot.Quota) {
	p.teams[team].Reserved.MemoryBytes += to.MemoryBytes - from.MemoryBytes
	p.teams[team].Reserved.OpsPerSecond += to.OpsPerSecond - from.OpsPerSecond
}

// checkBudgets reports each team whose quotas would exceed its budget. It blames the budget's line if the file lists the
// team, and otherwise the team's last tenant.
func (p *planner) checkBudgets(f File) {
	linesByTeam := map[string]fieldLines{}
	for _, t := range f.tenants {
		linesByTeam[t.team] = t.fieldLines
	}
	for _, t := range f.teams {
		linesByTeam[t.name] = t.fieldLines
	}
	for _, name := range slices.Sorted(maps.Keys(linesByTeam)) {
		t := p.teams[name]
		if t == nil {
			continue
		}
		if lowers(t.Budget.MemoryBytes, &t.Reserved.MemoryBytes) {
			p.problems.add(linesByTeam[name].line("budget.memory_bytes"), "the memory quotas of team %s would come to %s, over its budget of %s",
				name, units.ExactSize(t.Reserved.MemoryBytes), units.ExactSize(*t.Budget.MemoryBytes))
		}
		if lowers(t.Budget.OpsPerSecond, &t.Reserved.OpsPerSecond) {
			p.problems.add(linesByTeam[name].line("budget.ops_per_second"), "the quotas of team %s would come to %d operations a second, over its budget of %d",
				name, t.Reserved.OpsPerSecond, *t.Budget.OpsPerSecond)
		}
	}
}

func (p *planner) create(step Step, path string, request, shown any) {
	given := asObject(shown)
	delete(given, "name")
	step.Action, step.Path, step.Body, step.Changes = Create, path, request, fielddiff.Between(nil, given)
	p.steps = append(p.steps, step)
}

// update applies a patch to an object as tenantd would, and adds a step if the object changes.
func update[T any](p *planner, step Step, when stage, object *T, patch any) {
	before := asObject(object)
	overlay(object, patch)
	p.addUpdate(step, when, patch, before, asObject(object))
}

func overlay(object, patch any) {
	text, _ := json.Marshal(patch)   // it is plain data
	_ = json.Unmarshal(text, object) // a patch has its object's fields
}

func (p *planner) addUpdate(step Step, when stage, patch any, before, after map[string]any) {
	step.Changes = fielddiff.Between(before, after)
	if len(step.Changes) > 0 {
		step.Action, step.Body, step.stage = Update, patch, when
		p.steps = append(p.steps, step)
	}
}

func asObject(value any) (object map[string]any) {
	text, _ := json.Marshal(value)    // it is plain data
	_ = json.Unmarshal(text, &object) // and a struct
	return object
}
