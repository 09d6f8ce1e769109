// Package health decides how well tenants and clusters are served, and says why. The API, the CLI,
// the metrics and the console all show its verdicts, and judge nothing themselves.
//
// It reads nothing: its evidence is what tenantd has seen of the nodes, the gateways' heartbeats, the
// registry, and the last few seconds of each tenant's traffic. So a tenant with no traffic is judged too.
package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"example.com/leasehold/tenantd/api"
)

// worstFirst orders the worse status first.
func worstFirst(a, b api.HealthStatus) int {
	return slices.Index(api.HealthStatuses(), b) - slices.Index(api.HealthStatuses(), a)
}

func worse(a, b api.HealthStatus) api.HealthStatus {
	if worstFirst(a, b) < 0 {
		return a
	}
	return b
}

func fromReasons(reasons []api.Reason) api.Health {
	h := api.Health{Status: api.HealthOK, Reasons: append([]api.Reason{}, reasons...)}
	slices.SortStableFunc(h.Reasons, func(a, b api.Reason) int { return worstFirst(a.Status, b.Status) })
	if len(reasons) > 0 {
		h.Status = h.Reasons[0].Status
	}
	return h
}

// incident is trouble in the platform. Its Reason is for admins.
type incident struct {
	api.Reason
	// tenantStatus is the status of the tenants that depend on the subject. It is OK, or empty, where they notice nothing.
	tenantStatus api.HealthStatus
	// teamCause and teamRemedy are for teams, who are not told the addresses of nodes and gateways.
	teamCause, teamRemedy string
}

// tellAdmin is the remedy for a team, where only an admin has one.
const tellAdmin = "Tell an admin. Your applications need no change, and should retry meanwhile."

// forTenant returns the incident as a reason of a tenant that it harms.
func (i incident) forTenant(admin bool) api.Reason {
	r := i.Reason
	if r.Status = i.tenantStatus; !admin {
		r.Cause, r.Remedy = i.teamCause, cmp.Or(i.teamRemedy, tellAdmin)
	}
	return r
}

func (i incident) affectsTenants() bool {
	return i.tenantStatus != "" && i.tenantStatus != api.HealthOK
}

func filter[T any](all []T, matches func(T) bool) (found []T) {
	for _, item := range all {
		if matches(item) {
			found = append(found, item)
		}
	}
	return found
}

// joinNames joins names for a sentence, and says how many it leaves out.
func joinNames(names []string) string {
	const most = 4
	if len(names) > most {
		return strings.Join(names[:most-1], ", ") + " and " + english.Plural(len(names)-most+1, "other", "")
	}
	return english.WordSeries(names, "and")
}

// nounAndNames gives a sentence its subject, as in "Nodes a and b".
func nounAndNames(noun string, names []string) string {
	return english.PluralWord(len(names), noun, "") + " " + joinNames(names)
}

// verbFor returns the form of a verb that suits some names.
func verbFor(names []string, one, several string) string {
	return english.PluralWord(len(names), one, several)
}
