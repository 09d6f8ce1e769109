package web

import (
	"errors"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
)

func (c *console) routeSettings() {
	const page = "/tenants/{name}/settings"
	c.page(page, api.GetTenant, tenantPage("settings", "Settings", func(*visit, api.Tenant) (struct{}, error) { return struct{}{}, nil }))
	c.action(page, api.UpdateTenant, page, func(v *visit) (reply, error) {
		patch := v.form.tenantPatch()
		if patch == (api.TenantPatch{}) {
			return v.done("Nothing was changed."), nil
		}
		tenant, err := update(v, c.service.Tenants.Update, patch)
		// Report success. The change is saved, so sending the form again would be refused for its old revision.
		if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Saved {
			return v.saved("The settings are saved", "some nodes do not enforce them yet"), nil
		}
		if tenant.NextMode != "" {
			return v.done("The settings are saved. The tenant is moving to the mode %s.", tenant.NextMode), err
		}
		return v.saved("The settings are saved", v.obstacle(tenant)), err
	})
	c.action("/tenants/{name}/delete", api.DeleteTenant, page, confirmed(func(v *visit) (confirmation, error) {
		return confirmation{
			Title: "Delete tenant " + v.name() + "?", Consequence: "Its clients are disconnected, and its keys are wiped for good.",
			Button: "Delete the tenant", Word: v.name(),
		}, nil
	}, func(v *visit) (reply, error) {
		tenant, err := c.service.Tenants.Delete(v.ctx, v.name(), v.revisions())
		if tenant.State != api.TenantDeleted {
			return redirect{"/", "Tenant " + tenant.Name + " is disconnected. It stays listed until every node has been wiped."}, err
		}
		return redirect{"/", "Tenant " + tenant.Name + " is deleted."}, err
	}))
	c.action("/tenants/{name}/suspend", api.SuspendTenant, page, confirmed(func(v *visit) (confirmation, error) {
		return confirmation{
			Title:       "Suspend tenant " + v.name() + "?",
			Consequence: "Its clients are disconnected and refused until you resume it. Its keys stay.", Button: "Suspend",
		}, nil
	}, func(v *visit) (reply, error) {
		_, err := update(v, c.service.Tenants.Suspend, api.Suspension{Reason: v.form.text("reason")})
		return v.done("Its clients are disconnected."), err
	}))
	c.action("/tenants/{name}/resume", api.ResumeTenant, page, func(v *visit) (reply, error) {
		tenant, err := c.service.Tenants.Resume(v.ctx, v.name(), nil)
		if obstacle := v.obstacle(tenant); obstacle != "" {
			return v.saved("The tenant is resumed", obstacle), err
		}
		return v.done("Its clients can sign in again."), err
	})
}

func (s *submission) tenantPatch() api.TenantPatch {
	return api.TenantPatch{
		Description: word[string](s, "description"), Mode: word[snapshot.Mode](s, "mode"), Force: s.flag("force"),
		Quota: api.QuotaPatch{
			MemoryBytes: s.size("quota.memory_bytes"), BurstMemoryBytes: s.size("quota.burst_memory_bytes"), OpsPerSecond: s.count("quota.ops_per_second"),
			BytesPerSecond: s.size("quota.bytes_per_second"), Connections: s.count("quota.connections"), Databases: s.count("quota.databases"),
		},
		Policy: api.PolicyPatch{
			Eviction:             word[snapshot.Eviction](s, "policy.eviction"),
			TimeoutMS:            read(s, "policy.timeout_ms", units.ParseMilliseconds),
			PartialReads:         word[snapshot.PartialReads](s, "policy.partial_reads"),
			SplitTransactions:    s.flag("policy.split_transactions"),
			Scripts:              s.flag("policy.scripts"),
			HotKeyCache:          s.flag("policy.hot_key_cache"),
			HotKeyOpsPerSecond:   s.count("policy.hot_key_ops_per_second"),
			ReadFrom:             word[snapshot.ReadFrom](s, "policy.read_from"),
			MaxCommandMS:         read(s, "policy.max_command_ms", units.ParseMilliseconds),
			ScriptMemoryBytes:    s.size("policy.script_memory_bytes"),
			ClusterAPI:           s.flag("policy.cluster_api"),
			NotifyKeyspaceEvents: word[string](s, "policy.notify_keyspace_events"),
		},
	}
}
