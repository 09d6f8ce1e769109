package cli

import (
	"cmp"
	"context"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type tokensCommand struct {
	connection
	List   listTokens  `cmd:"" help:"List a team's tokens, without their secrets."`
	Create createToken `cmd:"" help:"Give a team another token."`
	Delete deleteToken `cmd:"" help:"Remove a token, so that it is refused from now on."`
}

type listTokens struct{ ofTeam }

func (c *listTokens) Run(ctx context.Context, s *session) error {
	all, err := api.All(func(page api.PageRequest) (api.Page[api.Token], error) {
		return s.client.ListTokens(ctx, string(c.Team), page)
	})
	return showList(s, all, err, tokenHeader(), summarizeToken)
}

func tokenHeader() row {
	return row{"ID", "NAME", "ROLE", "CREATED", "LAST-USED", "EXPIRES", "CREATED-BY"}
}

func summarizeToken(t api.Token) row {
	expires := timeOrNever(t.ExpiresAt)
	if t.Expired {
		expires += " (expired)"
	}
	return row{t.ID, t.Name, string(t.Role), timeText(t.CreatedAt), timeOrNever(t.LastUsedAt), expires, cmp.Or(t.CreatedBy, "unknown")}
}

type newToken struct {
	Name      string   `arg:"" help:"Who or what will hold it."`
	ExpiresIn *seconds `placeholder:"TIME" help:"How long it works, such as 90d. For ever by default."`
}

func (n newToken) request() api.NewAdminToken {
	return api.NewAdminToken{Name: n.Name, ExpiresInSeconds: (*int64)(n.ExpiresIn)}
}

type createToken struct {
	ofTeam
	newToken
	Role api.Role `required:"" placeholder:"ROLE" help:"owner, member or viewer."`
}

func (c *createToken) Run(ctx context.Context, s *session) error {
	token, err := s.client.CreateToken(ctx, string(c.Team), api.NewToken{NewAdminToken: c.request(), Role: c.Role})
	return show(s, token, err, describeToken)
}

func describeToken(t api.IssuedToken) []table {
	return []table{
		{{"token", t.ID}, {"name", t.Name}, {"role", string(t.Role)}, {"expires", timeOrNever(t.ExpiresAt)}, {"secret", t.Secret}},
		sentence("Keep the secret now: it cannot be shown again."),
	}
}

type deleteToken struct {
	ofTeam
	ID name `arg:"" help:"The token's id, as list shows it."`
}

func (c *deleteToken) Run(ctx context.Context, s *session) error {
	err := s.client.DeleteToken(ctx, string(c.Team), string(c.ID))
	return s.confirm(err, fmt.Sprintf("Deleted token %s of team %s.", c.ID, c.Team))
}

type adminTokensCommand struct {
	connection
	List   listAdminTokens  `cmd:"" help:"List them, without their secrets, and without tenantd's own."`
	Create createAdminToken `cmd:"" help:"Make a token that may do everything."`
	Delete deleteAdminToken `cmd:"" help:"Remove a token, so that it is refused from now on."`
}

type listAdminTokens struct{}

func (listAdminTokens) Run(ctx context.Context, s *session) error {
	all, err := api.All(func(page api.PageRequest) (api.Page[api.Token], error) {
		return s.client.ListAdminTokens(ctx, page)
	})
	return showList(s, all, err, tokenHeader(), summarizeToken)
}

type createAdminToken struct{ newToken }

func (c *createAdminToken) Run(ctx context.Context, s *session) error {
	token, err := s.client.CreateAdminToken(ctx, c.request())
	return show(s, token, err, describeToken)
}

type deleteAdminToken struct {
	ID name `arg:"" help:"The token's id, as list shows it."`
}

func (c *deleteAdminToken) Run(ctx context.Context, s *session) error {
	err := s.client.DeleteAdminToken(ctx, string(c.ID))
	return s.confirm(err, fmt.Sprintf("Deleted token %s.", c.ID))
}
