package cli_test

import (
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestTeamInjectsAFaultWithItsOwnTokenAndIsAudited(t *testing.T) {
	sh := admin(t)
	tenant := devtest.Tenant(t, devtest.SharedStack(t), api.NewTenant{Clusters: []string{"alpha"}}).Name
	sh.prints("tokens create demo dashboard --role viewer", "role viewer\n", "secret lht_", "cannot be shown again")
	sh.fails("tokens create demo ci --role admin", "role: ")
	token := decode[api.IssuedToken](sh, "tokens create demo ci --role member")
	sh.prints("tokens list demo", token.ID+" ci member ")
	member := sh
	member.api.Token = token.Secret

	create := "faults create latency --latency 250ms --tenant " + tenant
	member.prints(create+" --duration 10m --percent 2.5 --cluster alpha --command GET",
		"kind latency 250ms\n", "percent 2.5\n", "scope tenant="+tenant+" cluster=alpha command=get\n")
	member.fails(create+" --duration 1500ms", "whole seconds")
	member.fails(create+" --duration 10m --percent NaN", "--percent must be above 0")
	member.fails(create+" --duration 10m --percent 0", "percent: must be above 0")
	member.fails("faults create outage --duration 10m --cluster alpha", "must name one of its tenants")
	member.fails("clusters list", "needs the role admin")
	fault := decode[api.Page[api.Fault]](member, "faults list").Items[0]
	devtest.Equal(t, "duration", fault.ExpiresAt.Sub(fault.CreatedAt), 10*time.Minute)
	member.prints("faults list", fault.ID+" latency 250ms 2.5 ")
	member.prints("faults delete "+fault.ID, "Ended")
	member.fails("faults delete "+fault.ID, "no fault rule")

	newest := member.prints("audit list --limit 1", "token/"+token.ID+" (ci) fault.delete fault/"+fault.ID+" demo "+tenant+" ", " succeeded\n")
	entries, more, _ := strings.Cut(newest, "\n\n")
	devtest.Equal(t, "lines", len(strings.Split(entries, "\n")), 2)
	devtest.Equal(t, "how to go on", more, "For more, add --before "+decode[api.Page[api.AuditEntry]](member, "audit list --limit 1").Next+"\n")
	devtest.Equal(t, "more after the oldest", strings.Contains(member.prints("audit list --before 1"), "For more"), false)
	sh.prints("audit list --team demo --limit 1 --before "+decode[api.Page[api.AuditEntry]](sh, "audit list --limit 1").Next, " fault.create ")
	member.prints("audit list --outcome refused --actor token/"+token.ID, " fault.create ", " refused: ", "must name one of its tenants")
	devtest.Equal(t, "entries of another tenant", len(decode[api.Page[api.AuditEntry]](member, "audit list --tenant none").Items), 0)
	sh.prints("tokens delete demo "+token.ID, "Deleted")
	member.fails("faults list", "does not accept the token")
}
