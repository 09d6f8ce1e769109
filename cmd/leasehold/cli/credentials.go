package cli

import (
	"context"
	"fmt"
	"net/http"

	"example.com/leasehold/tenantd/service"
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
	return list(ctx, s, c.path("/credentials"), nil, header, func(c service.Credential) row {
		return row{c.ID, c.Username, yesNo(c.ReadOnly), timeText(c.CreatedAt), timeOrNever(c.LastUsedAt), timeOrNever(c.ExpiresAt), c.Description}
	})
}

type createCredential struct {
	ofTenant
	Description string `placeholder:"TEXT" help:"Who or what will hold it."`
	ReadOnly    bool   `help:"Refuse writes from clients that sign in with it."`
}

func (c *createCredential) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodPost, c.path("/credentials"), service.NewCredential{Description: c.Description, ReadOnly: c.ReadOnly}, describeIssued)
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
	return show(ctx, s, http.MethodPost, c.ID.under(c.path("/credentials"))+"/rotate", service.Rotation{OverlapSeconds: (*int64)(c.Overlap)}, describeIssued)
}

type revokeCredential struct{ oneCredential }

func (c *revokeCredential) Run(ctx context.Context, s *session) error {
	return s.remove(ctx, c.ID.under(c.path("/credentials")), fmt.Sprintf("Revoked credential %s of tenant %s.", c.ID, c.Tenant))
}

func describeIssued(c service.IssuedCredential) []table {
	return []table{{
		{"credential", c.ID},
		{"read-only", yesNo(c.ReadOnly)},
		{"username", c.Username},
		{"secret", c.Secret},
		{"url", c.URL},
	}, sentence("Keep the secret now: it cannot be shown again.")}
}
