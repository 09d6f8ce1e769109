package web

import (
	"cmp"
	"slices"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

func (c *console) routeCredentials() {
	c.page("/tenants/{name}/connect", api.GetTenant, tenantPage("connect", "Connect", func(v *visit, t api.Tenant) (connection, error) {
		address, err := c.service.Tenants.ConnectionURL(v.ctx, t, "SECRET")
		return connection{URL: address}, err
	}))
	const page = "/tenants/{name}/credentials"
	c.page(page, api.ListCredentials, tenantPage("credentials", "Credentials", func(v *visit, t api.Tenant) ([]api.Credential, error) {
		credentials, err := c.service.Tenants.Credentials(v.ctx, t.Name, wholeList())
		slices.SortFunc(credentials.Items, func(a, b api.Credential) int { return b.CreatedAt.Compare(a.CreatedAt) })
		return credentials.Items, err
	}))
	c.action(page, api.CreateCredential, page, issuing(func(v *visit) (api.IssuedCredential, error) {
		return createIn(v, c.service.Tenants.CreateCredential, api.NewCredential{Description: v.form.text("description"), ReadOnly: v.form.on("read_only")})
	}))
	c.action(page+"/{id}/rotate", api.RotateCredential, page, confirmed(func(v *visit) (confirmation, error) {
		subject, err := v.namedCredential()
		return confirmation{
			Title: "Rotate " + subject + "?", Button: "Rotate",
			Consequence: "You get a new one. Clients that still use the old one after " + cmp.Or(v.form.text("overlap_seconds"), "1d") + " are disconnected and refused.",
		}, err
	}, issuing(func(v *visit) (api.IssuedCredential, error) {
		request := api.Rotation{OverlapSeconds: read(v.form, "overlap_seconds", units.ParseSeconds)}
		if err := v.form.err(); err != nil {
			return api.IssuedCredential{}, err
		}
		return c.service.Tenants.RotateCredential(v.ctx, v.name(), v.id(), request, v.retry())
	})))
	c.action(page+"/{id}/revoke", api.RevokeCredential, page, confirmed(func(v *visit) (confirmation, error) {
		subject, err := v.namedCredential()
		return confirmation{
			Title: "Revoke " + subject + "?", Consequence: "Clients that use it are disconnected at once, and cannot sign in again.", Button: "Revoke",
		}, err
	}, func(v *visit) (reply, error) {
		return v.done("The credential is revoked."), c.service.Tenants.RevokeCredential(v.ctx, v.name(), v.id())
	}))
}

// credential returns one of a tenant's credentials, or the zero value if it has been revoked or has expired.
func (v *visit) credential(tenant, id string) (api.Credential, error) {
	credentials, err := v.service.Tenants.Credentials(v.ctx, tenant, wholeList())
	return first(credentials.Items, func(c api.Credential) bool { return c.ID == id }), err
}

// namedCredential describes the credential that the route names, for a confirmation.
func (v *visit) namedCredential() (string, error) {
	credential, err := v.credential(v.name(), v.id())
	subject := "credential " + credential.ID + " of " + v.name()
	if credential.Description != "" {
		subject += " (" + legible(credential.Description) + ")"
	}
	return subject, err
}

// connection is the data of the page that says how to connect to a tenant. Without a Credential, URL has a placeholder for
// the secret.
type connection struct {
	URL        string
	Credential *api.IssuedCredential
	// Obstacle is why the Credential cannot be used yet, or empty.
	Obstacle string
	// Notes are those of a tenant that has just been created.
	Notes []string
}

// issuing returns the handler of a form that issues a credential.
func issuing(issue func(*visit) (api.IssuedCredential, error)) handler {
	return func(v *visit) (reply, error) {
		tenant, err := v.service.Tenants.Get(v.ctx, v.name())
		if err != nil {
			return nil, err
		}
		credential, err := issue(v)
		return v.showIssued(api.CreatedTenant{Tenant: tenant, Credential: credential}, err)
	}
}

// showIssued shows a new credential in the answer to the form, without a redirect, since the secret cannot be read again
// later. The form may be a repeat, so the credential's present state is looked up.
func (v *visit) showIssued(issued api.CreatedTenant, err error) (reply, error) {
	if err != nil {
		return nil, err
	}
	now, err := v.credential(issued.Name, issued.Credential.ID)
	if now.ID == "" {
		return redirect{"/tenants/" + issued.Name + "/credentials", "The credential that this form made has since been revoked, or has expired."}, err
	}
	v.self, issued.Credential.Credential = "/tenants/"+issued.Name+"/connect", now
	reachable := issued.Tenant
	reachable.Pools = reachable.Pools[:1] // The URL is the first pool's.
	of := connection{issued.Credential.URL, &issued.Credential, v.obstacle(reachable), issued.Notes}
	return show("connect", "Connect · "+issued.Name, tenantData[connection]{issued.Tenant, of}), nil
}
