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

// These are shown to a tenant's team.
const (
	suspendedReason       = "it was suspended, for a reason that was lost when the registry was restored"
	unknownSettingsReason = "the registry was restored from before this tenant's settings may last have changed; an admin can check its quota and policy, and resume it"
	lockedReason          = "they were turned off, for a reason that was lost when the registry was restored"
)

// recoveryPlan is how a stale registry is squared with the evidence.
type recoveryPlan struct {
	api.Recovery
	// databases has the outcome for each database, by cluster.
	databases map[string][]api.RecoveredDatabase
	// work carries it out, in order.
	work []func(store.Tx) error

	lost store.LostChanges
	// served has the newest copy of each tenant that a gateway has shown.
	served map[snapshot.TenantID]servedTenant
}

// servedTenant is a tenant as gateways had it at a mark. The zero value is no copy.
type servedTenant struct {
	snapshot.Tenant
	mark int64
}

// reflects reports whether the copy is new enough to show a subject as it last was.
func (p *recoveryPlan) reflects(served servedTenant, subject store.Subject) bool {
	return served.mark != 0 && served.mark >= p.lost.Possible(subject)
}

// add lists a step, and has work done for it unless that is nil.
func (p *recoveryPlan) add(step api.RecoveryStep, work func(store.Tx) error) {
	if p.Steps = append(p.Steps, step); work != nil {
		p.work = append(p.work, work)
	}
}

// because says how sure it is that something happened to one of some subjects.
func (p *recoveryPlan) because(happened string, subjects ...store.Subject) string {
	if slices.ContainsFunc(subjects, func(s store.Subject) bool { return p.lost.Recorded(s) != 0 }) {
		return "it was " + happened + " since the backup"
	}
	return "it may have been " + happened + " since the backup"
}

// planJournaledObjects withdraws the tokens, members and fault rules that have changed, or may have.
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
			p.add(api.RecoveryStep{Subject: "cluster/" + e.Name, Action: api.ActionReview, Reason: p.because("deleted", e.Subject()) + "; tenantd manages it until it is deleted again"}, nil)
			continue
		case "team":
			p.add(api.RecoveryStep{Subject: "team/" + e.Name, Team: e.Team, Action: api.ActionReview, Reason: p.because("changed or deleted", e.Subject()) + "; its budget is the backup's"}, nil)
			continue
		}
		step.Reason = p.because(happened, e.Subject())
		p.add(step, func(tx store.Tx) error { return remove(tx, ctx, e.ID) })
	}
	return err
}

// planCredentials gives a tenant the credentials that gateways last honoured or, where no gateway
// shows those, leaves it only the ones that have not changed.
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
			p.add(step(c.ID, api.ActionRestore, "it was set to expire at "+last.ExpiresAt.Format(time.RFC3339)), func(tx store.Tx) error { return tx.AdoptCredential(ctx, tenant.ID, last) })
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

// planSettings gives a tenant the settings that gateways last applied. One whose settings have
// changed, in a way that no gateway shows, is suspended: it might have been, and a quota that is too low would evict.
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
	step := api.RecoveryStep{Subject: "tenant/" + tenant.Name, Team: tenant.Team, Action: api.ActionSuspend, Reason: p.because("given other settings", settings, lock) + ", and no gateway shows which"}
	shown := p.reflects(served, settings) && p.reflects(served, lock)
	if shown {
		after.Quota, after.Policy = served.Quota, served.Policy
		// What this registry has itself decided since then is not lifted.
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
		step.Action, step.Reason = api.ActionRestore, "it gets the policy and key limits that gateways last applied, with a memory quota of "+units.Size(after.Quota.MemoryBytes)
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

// planUnknownTenants names the tenants that gateways serve, and that the registry does not have.
func (p *recoveryPlan) planUnknownTenants(stored map[snapshot.TenantID]store.Tenant) {
	var names []string
	for id, served := range p.served {
		if _, has := stored[id]; !has && p.lost.Recorded(store.TenantSubject(id)) == 0 {
			names = append(names, served.Name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		p.add(api.RecoveryStep{Subject: "tenant/" + name, Action: api.ActionDrop, Reason: "the registry does not have it, so it is no longer served; its keys stay, in unclaimed databases"}, nil)
	}
}
