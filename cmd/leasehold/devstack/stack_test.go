package devstack_test

import (
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestAStackServesOverTLSAndTakesMoreServers(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	stack := devtest.Stack(t, devstack.StackOptions{
		Clusters:   []devstack.ClusterOptions{{Name: "only", Primaries: 1}},
		GatewayTLS: devtest.Certificates(t), ClusterTLS: devtest.Certificates(t),
	})
	tenant := devtest.Tenant(t, stack, api.NewTenant{Quota: api.QuotaPatch{Connections: new(int64(7))}})
	client := devtest.Client(t, stack.Gateways[0], tenant.Credential)
	devtest.Check(t, gives(client.Do(ctx, client.B().Set().Key("k").Value("v").Build()), "OK"))

	_, admin, err := stack.StartTenantd(ctx)
	devtest.Check(t, err)
	changed, err := admin.UpdateTenant(ctx, tenant.Name, api.TenantPatch{Policy: api.PolicyPatch{TimeoutMS: new(int64(5000))}})
	if err != nil || changed.Policy.TimeoutMS != 5000 || changed.Quota.Connections != 7 {
		t.Errorf("after a PATCH: quota %+v, policy %+v, error %v", changed.Quota, changed.Policy, err)
	}
	second, err := stack.API.CreateCredential(ctx, tenant.Name, api.NewCredential{ReadOnly: true})
	devtest.Check(t, err)
	devtest.Check(t, stack.API.RevokeCredential(ctx, tenant.Name, tenant.Credential.ID))

	gateway, err := stack.StartGateway(ctx)
	devtest.Check(t, err)
	client = devtest.Client(t, gateway, second)
	devtest.Check(t, gives(client.Do(ctx, client.B().Get().Key("k").Build()), "v"))
	if _, err := gateway.Access(tenant.Credential).Dial(gateway.Addr); err == nil {
		t.Error("a revoked credential signs in")
	}
}
