package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

// Overview says what is wrong, and for whom.
type Overview struct {
	Status    Status    `json:"status" enum:"ok,limited,degraded,down" doc:"The worst of the problems'."`
	CheckedAt time.Time `json:"checked_at"`
	Tenants   Census    `json:"tenants"`
	Problems  []Problem `json:"problems" nullable:"false" doc:"The worst first."`
}

// Census counts tenants by status.
type Census struct {
	OK       int `json:"ok"`
	Limited  int `json:"limited"`
	Degraded int `json:"degraded"`
	Down     int `json:"down"`
}

// Problem is a reason, with all the tenants that have it.
type Problem struct {
	Reason
	Tenants []string `json:"tenants" nullable:"false" doc:"Empty where no tenant notices."`
}

// Judged is a tenant's verdict.
type Judged struct {
	Name string
	Health
}

// Reasons returns, for admins, the trouble in the platform, also that which no tenant notices.
// A pool without gateways is trouble only for its tenants.
func (p *Platform) Reasons() (reasons []Reason) {
	var incidents []incident
	for _, name := range slices.Sorted(maps.Keys(p.incidents)) {
		incidents = append(incidents, p.incidents[name]...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.pools)) {
		incidents = append(incidents, where(p.pools[name].incidents(p.now), func(i incident) bool { return i.Kind != NoGateway })...)
	}
	for _, i := range incidents {
		reasons = append(reasons, i.Reason)
	}
	return reasons
}

// Summarise gathers tenants under their reasons, and adds the others.
func Summarise(now time.Time, tenants []Judged, others []Reason) Overview {
	o := Overview{Status: OK, CheckedAt: now.UTC(), Problems: []Problem{}}
	type identity struct {
		kind    Kind
		subject string
	}
	places := map[identity]int{}
	problem := func(r Reason) *Problem {
		place, found := places[identity{r.Kind, r.Subject}]
		if !found {
			place, places[identity{r.Kind, r.Subject}] = len(o.Problems), len(o.Problems)
			o.Problems = append(o.Problems, Problem{r, []string{}})
		}
		p := &o.Problems[place]
		p.Status, o.Status = worse(p.Status, r.Status), worse(o.Status, r.Status)
		return p
	}
	for _, r := range others {
		problem(r)
	}
	counts := map[Status]*int{OK: &o.Tenants.OK, Limited: &o.Tenants.Limited, Degraded: &o.Tenants.Degraded, Down: &o.Tenants.Down}
	for _, t := range tenants {
		*counts[t.Status]++
		for _, r := range t.Reasons {
			p := problem(r)
			if len(p.Tenants) > 0 && p.Tenants[len(p.Tenants)-1] == t.Name {
				continue // through each of two pools
			}
			if p.Tenants = append(p.Tenants, t.Name); r.Subject == "" && r.Cause != p.Cause {
				p.Cause, p.Remedy = shared(r)
			}
		}
	}
	slices.SortStableFunc(o.Problems, func(a, b Problem) int { return cmp.Or(compare(a.Status, b.Status), len(b.Tenants)-len(a.Tenants)) })
	return o
}

// shared returns a cause and a remedy that hold for every tenant with a reason of the same kind.
func shared(r Reason) (cause, remedy string) {
	for i := range len(usage.ByReason{}) {
		if reason := usage.Reason(i); kindOf(reason) == r.Kind {
			return Describe(reason)
		}
	}
	if r.Kind == Suspended {
		return "An admin has suspended these tenants, so no client can sign in.", "An admin can resume each in its settings."
	}
	return "These tenants are being created or deleted.", "Wait. That takes a moment, unless a node is down."
}
