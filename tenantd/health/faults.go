package health

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// faultReason returns the effect of a fault rule on a tenant. applies is false if the rule covers none of the tenant's
// nodes.
func (p *Platform) faultReason(f store.Fault, t *store.HealthInput, admin bool) (r api.Reason, applies bool) {
	if f.Tenant != 0 && f.Tenant != t.ID {
		return api.Reason{}, false
	}
	some, all := false, true
	for _, name := range t.Clusters {
		c := p.clusters[name]
		for _, n := range c.Observed.Nodes {
			if n.Primary || t.ReadsReplicas {
				covered := f.CoversNode(name, snapshot.NodeLabel(c.Label(n.Addr)))
				some, all = some || covered, all && covered
			}
		}
	}
	r = api.Reason{
		Kind: kindOf(usage.FaultRule), Status: api.HealthDegraded, Subject: "fault/" + f.ID, Since: f.CreatedAt.UTC(),
		Cause:  fmt.Sprintf("A fault rule %s, on purpose.", describeFault(f.Fault, admin)),
		Remedy: fmt.Sprintf("It ends by itself at %s.", f.ExpiresAt.UTC().Format("15:04:05 MST")),
	}
	if admin || f.Tenant != 0 {
		r.Remedy += " To end it now, use the Faults page, or: leasehold faults delete " + f.ID
	} else {
		r.Remedy += " An admin can end it sooner."
	}
	if all && f.Kind != snapshot.FaultLatency && f.Percent >= 100 && f.Command == "" {
		r.Status = api.HealthDown
	}
	return r, some
}

func describeFault(f snapshot.Fault, admin bool) string {
	text := strings.TrimSpace(strings.ToUpper(f.Command) + " commands")
	if f.Percent < 100 {
		text = strconv.FormatFloat(f.Percent, 'f', -1, 64) + "% of " + text
	}
	if f.Node != "" && !admin {
		text, f.Node = text+" on one node", ""
	}
	for _, part := range [][2]string{{"on node", f.Node}, {"on cluster", f.Cluster}, {"in zone", f.Zone}, {"in rack", f.Rack}} {
		if part[1] != "" {
			text += " " + part[0] + " " + part[1]
		}
	}
	if f.Kind == snapshot.FaultLatency {
		return "delays " + text + " by " + units.Duration(time.Duration(f.LatencyMS)*time.Millisecond)
	}
	return "fails " + text
}
