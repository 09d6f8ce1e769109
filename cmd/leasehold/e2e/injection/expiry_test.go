package injection

import (
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestRuleExpiresWithTenantdAndPostgresStopped(t *testing.T) {
	t.Parallel()
	stack, _, _ := replicated(t)
	s := onStack(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	s.Want("+OK", "SET", "k", "v")
	const lasts = 3
	earliest := time.Now().Add(lasts * time.Second)
	for _, fault := range []api.NewFault{{DurationSeconds: 600, FaultScope: api.FaultScope{Command: "strlen"}}, {DurationSeconds: lasts, FaultScope: api.FaultScope{Command: "get"}}} {
		fault.Kind, fault.Tenant = snapshot.FaultOutage, s.tenant.Name
		_, err := stack.API.CreateFault(t.Context(), fault)
		devtest.Check(t, err)
	}
	devtest.Check(t, stack.Tenantd.Kill())
	devtest.Check(t, stack.Postgres.Stop())

	s.await(`"v"`, "GET", "k")
	if early := time.Until(earliest); early > 0 {
		t.Errorf("the rule ended %v early", early)
	}
	s.Want(down, "STRLEN", "k")
}
