package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// A tenant's team is shown these as the reason for a suspension or a lock on scripts.
const (
	suspendedReason       = "it was suspended, for a reason that was lost when the registry was restored"
	unknownSettingsReason = "the registry was restored from before this tenant's settings may last have changed; an admin can check its quota and policy, and resume it"
	lockedReason          = "they were turned off, for a reason that was lost when the registry was restored"
)

// planJournaledObjects removes the tokens, members and fault rules that have changed since the backup, or may have. For a
// team or a cluster it only asks the admin to review.
func (p *recoveryPlan) planJournaledObjects(ctx context.Context, r store.Reader) error {
	objects, err := r.JournaledObjects(ctx)
	for _, e := range objects {
		if p.lost.Possible(e.Subject()) == 0 {
			continue
		}
		step := api.RecoveryStep{Subject: fmt.Sprintf("%s/%s (%s)", e.Kind, e.ID, e.Name), Team: e.Team, Action: api.ActionRevoke}
		remove, happened := store.Tx.DeleteToken, "deleted"
		switch e.Kind {
		case "member":
			remove, happened = store.Tx.DeleteMember, "removed or given another role"
		case "fault":
			remove, happened = store.Tx.DeleteFault, "ended"
		case "cluster":
			p.add(api.RecoveryStep{
				Subject: "cluster/" + e.Name, Action: api.ActionReview, Reason: p.because("deleted", e.Subject()) + "; tenantd manages it until it is deleted again",
			}, nil)
			continue
		case "team":
			p.add(api.RecoveryStep{
				Subject: "team/" + e.Name, Team: e.Team, Action: api.ActionReview,
				Reason: p.because("changed or deleted", e.Subject()) + "; its budget is the backup's",
			}, nil)
			continue
		}
		step.Reason = p.because(happened, e.Subject())
		p.add(step, func(tx store.Tx) error { return remove(tx, ctx, e.ID) })
	}
	return err
}

// planCredentials gives a tenant the credentials that gateways last accepted. If no gateway's copy is recent enough, the
// tenant keeps only the credentials that are known not to have changed.
func (p *recoveryPlan) planCredentials(ctx context.Context, r store.Reader, tenant store.Tenant) error {
	stored, err := r.CredentialsOf(ctx, []snapshot.TenantID{tenant.ID})
	if err != nil {
		return err
	}
	served, whole := p.served[tenant.ID], store.TenantSubject(tenant.ID)
	step := func(id string, action api.RecoveryAction, reason string) api.RecoveryStep {
		return api.RecoveryStep{Subject: "credential/" + id + " (" + tenant.Name + ")", Team: tenant.Team, Action: action, Reason: reason}
	}
	accepted := func(id string) (snapshot.Credential, bool) {
		i := slices.IndexFunc(served.Credentials, func(c snapshot.Credential) bool { return c.ID == id })
		if i < 0 || !p.reflects(served, whole) || !p.reflects(served, store.CredentialSubject(id)) {
			return snapshot.Credential{}, false
		}
		return served.Credentials[i], true
	}
	for _, c := range stored {
		subject := store.CredentialSubject(c.ID)
		switch last, found := accepted(c.ID); {
		case p.lost.Possible(subject) == 0 && p.lost.Possible(whole) == 0:
		case !found:
			p.add(step(c.ID, api.ActionRevoke, p.because("revoked or rotated", subject, whole)), func(tx store.Tx) error { return tx.DeleteCredential(ctx, c.ID) })
		case !last.ExpiresAt.IsZero() && (c.ExpiresAt == nil || last.ExpiresAt.Before(*c.ExpiresAt)):
			p.add(step(c.ID, api.ActionRestore, "it was set to expire at "+last.ExpiresAt.Format(time.RFC3339)), func(tx store.Tx) error {
				return tx.AdoptCredential(ctx, tenant.ID, last)
			})
		}
	}
	for _, c := range served.Credentials {
		if _, found := accepted(c.ID); !found || slices.ContainsFunc(stored, func(s store.Credential) bool { return s.ID == c.ID }) {
			continue
		}
		// This registry may have revoked it itself, after an earlier recovery.
		if revoked, err := r.LastChange(ctx, store.CredentialSubject(c.ID)); err != nil {
			return err
		} else if revoked == 0 {
			p.add(step(c.ID, api.ActionRestore, "it was created since the backup"), func(tx store.Tx) error { return tx.AdoptCredential(ctx, tenant.ID, c) })
		}
	}
	return nil
}

// planSettings gives a tenant the settings that gateways last applied. If the settings have changed and no gateway shows
// how, the tenant is suspended. The lost change may have been a suspension, or a larger quota without which the tenant's
// keys would be evicted.
func (p *recoveryPlan) planSettings(ctx context.Context, r store.Reader, tenant store.Tenant) error {
	settings, lock := store.SettingsSubject(tenant.ID), store.ScriptsLockSubject(tenant.ID)
	if p.lost.Possible(settings) == 0 && p.lost.Possible(lock) == 0 {
		return nil
	}
	changedHere, err := r.LastChange(ctx, settings)
	if err != nil {
		return err
	}
	served, after := p.served[tenant.ID], tenant
	step := api.RecoveryStep{
		Subject: "tenant/" + tenant.Name, Team: tenant.Team, Action: api.ActionSuspend,
		Reason: p.because("given other settings", settings, lock) + ", and no gateway shows which",
	}
	shown := p.reflects(served, settings) && p.reflects(served, lock)
	if shown {
		after.Quota, after.Policy = served.Quota, served.Policy
		// A suspension or a lock that this registry set after the gateway's copy was made is not lifted.
		if served.Suspended {
			after.Suspended = cmp.Or(after.Suspended, suspendedReason)
		} else if changedHere < served.mark {
			after.Suspended = ""
		}
		if served.Policy.Scripts && changedHere < served.mark {
			after.ScriptsSuspended = ""
		}
	} else {
		after.Suspended = cmp.Or(after.Suspended, unknownSettingsReason)
	}
	if p.lost.Possible(lock) != 0 && (!shown || !served.Policy.Scripts) {
		after.ScriptsSuspended = cmp.Or(after.ScriptsSuspended, lockedReason)
	}
	after.Policy.Scripts = after.Policy.Scripts && after.ScriptsSuspended == ""
	if shown {
		step.Action = api.ActionRestore
		step.Reason = "it gets the policy and key limits that gateways last applied, with a memory quota of " + units.Size(after.Quota.MemoryBytes)
		if after.Suspended != "" {
			step.Reason += "; it is suspended"
		}
	}
	if after.ScriptsSuspended != "" {
		step.Reason += "; its scripts are locked"
	}
	p.add(step, func(tx store.Tx) error {
		if err := tx.UpdateTenant(ctx, after); err != nil || !shown {
			return err
		}
		return tx.ReplaceKeyLimits(ctx, tenant.ID, served.KeyLimits)
	})
	return nil
}

// planUnknownTenants adds a step for each tenant that gateways serve and the registry does not have.
func (p *recoveryPlan) planUnknownTenants(stored map[snapshot.TenantID]store.Tenant) {
	var names []string
	for id, served := range p.served {
		if _, has := stored[id]; !has && p.lost.Recorded(store.TenantSubject(id)) == 0 {
			names = append(names, served.Name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		p.add(api.RecoveryStep{
			Subject: "tenant/" + name, Action: api.ActionDrop,
			Reason: "the registry does not have it, so it is no longer served; its keys stay, in unclaimed databases",
		}, nil)
	}
}
