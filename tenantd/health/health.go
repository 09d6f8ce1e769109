package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"example.com/leasehold/tenantd/api"
)

// worstFirst compares two statuses, so that sorting puts the worse one first.
func worstFirst(a, b api.HealthStatus) int {
	return slices.Index(api.HealthStatuses(), b) - slices.Index(api.HealthStatuses(), a)
}

func worse(a, b api.HealthStatus) api.HealthStatus {
	if worstFirst(a, b) < 0 {
		return a
	}
	return b
}

// fromReasons sorts reasons with the worst first, and returns them with the status of the worst.
func fromReasons(reasons []api.Reason) api.Health {
	h := api.Health{Status: api.HealthOK, Reasons: append([]api.Reason{}, reasons...)}
	slices.SortStableFunc(h.Reasons, func(a, b api.Reason) int { return worstFirst(a.Status, b.Status) })
	if len(reasons) > 0 {
		h.Status = h.Reasons[0].Status
	}
	return h
}

// incident is a problem with a cluster or a pool. Its Reason is worded for admins.
type incident struct {
	api.Reason
	// tenantStatus is the status that the incident gives to the tenants on that cluster or pool. It is OK or empty if they
	// notice nothing.
	tenantStatus api.HealthStatus
	// teamCause and teamRemedy replace the Reason's texts for teams, who are not told the addresses of nodes and gateways.
	teamCause, teamRemedy string
}

// tellAdmin is the remedy that a team is given when only an admin can act.
const tellAdmin = "Tell an admin. Your applications need no change, and should retry meanwhile."

// forTenant returns the incident as a reason in the health of a tenant that it affects.
func (i incident) forTenant(admin bool) api.Reason {
	r := i.Reason
	r.Status = i.tenantStatus
	if !admin {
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

// joinNames joins names for a sentence. Of a long list it gives the first few, and the number of the others.
func joinNames(names []string) string {
	const most = 4
	if len(names) > most {
		return strings.Join(names[:most-1], ", ") + " and " + english.Plural(len(names)-most+1, "other", "")
	}
	return english.WordSeries(names, "and")
}

// nounAndNames returns the subject of a sentence, as in "Nodes a and b".
func nounAndNames(noun string, names []string) string {
	return english.PluralWord(len(names), noun, "") + " " + joinNames(names)
}

// verbFor returns the singular or the plural form of a verb, to agree with the number of names.
func verbFor(names []string, one, several string) string {
	return english.PluralWord(len(names), one, several)
}
