package cli

import (
	"context"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type credentialsCommand struct {
	connection
	List   listCredentials  `cmd:"" help:"List a tenant's credentials, without their secrets."`
	Create createCredential `cmd:"" help:"Give a tenant another credential."`
	Rotate rotateCredential `cmd:"" help:"Issue a credential like another, which then expires."`
	Revoke revokeCredential `cmd:"" help:"Remove a credential and close its connections."`
}

type listCredentials struct{ ofTenant }

func (c *listCredentials) Run(ctx context.Context, s *session) error {
	header := row{"ID", "USERNAME", "READ-ONLY", "CREATED", "LAST-USED", "EXPIRES", "DESCRIPTION"}
	all, err := api.All(func(page api.PageRequest) (api.Page[api.Credential], error) {
		return s.client.ListCredentials(ctx, string(c.Tenant), page)
	})
	return showList(s, all, err, header, func(c api.Credential) row {
		return row{c.ID, c.Username, yesNo(c.ReadOnly), timeText(c.CreatedAt), timeOrNever(c.LastUsedAt), timeOrNever(c.ExpiresAt), c.Description}
	})
}

type createCredential struct {
	ofTenant
	Description string `placeholder:"TEXT" help:"Who or what will hold it."`
	ReadOnly    bool   `help:"Refuse writes from clients that sign in with it."`
}

func (c *createCredential) Run(ctx context.Context, s *session) error {
	issued, err := s.client.CreateCredential(ctx, string(c.Tenant), api.NewCredential{Description: c.Description, ReadOnly: c.ReadOnly})
	return show(s, issued, err, describeIssued)
}

type oneCredential struct {
	ofTenant
	ID name `arg:"" help:"The credential's id, as list shows it."`
}

type rotateCredential struct {
	oneCredential
	Overlap *seconds `placeholder:"TIME" help:"How long the old one goes on working (default: 1d)."`
}

func (c *rotateCredential) Run(ctx context.Context, s *session) error {
	issued, err := s.client.RotateCredential(ctx, string(c.Tenant), string(c.ID), api.Rotation{OverlapSeconds: (*int64)(c.Overlap)})
	return show(s, issued, err, describeIssued)
}

type revokeCredential struct{ oneCredential }

func (c *revokeCredential) Run(ctx context.Context, s *session) error {
	err := s.client.RevokeCredential(ctx, string(c.Tenant), string(c.ID))
	return s.confirm(err, fmt.Sprintf("Revoked credential %s of tenant %s.", c.ID, c.Tenant))
}

func describeIssued(c api.IssuedCredential) []table {
	return []table{{
		{"credential", c.ID},
		{"read-only", yesNo(c.ReadOnly)},
		{"username", c.Username},
		{"secret", c.Secret},
		{"url", c.URL},
	}, sentence("Keep the secret now: it cannot be shown again.")}
}
