package cli

import (
	"context"
	"fmt"
	"net/http"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/service"
)

type tokensCommand struct {
	connection
	List   listTokens  `cmd:"" help:"List a team's tokens, without their secrets."`
	Create createToken `cmd:"" help:"Give a team another token."`
	Delete deleteToken `cmd:"" help:"Remove a token, so that it is refused from now on."`
}

func tokensPath(team name) string { return team.under(teamsPath) + "/tokens" }

type listTokens struct {
	Team name `arg:"" help:"The team."`
}

func (c *listTokens) Run(ctx context.Context, s *session) error {
	return list(ctx, s, tokensPath(c.Team), nil, row{"ID", "NAME", "ROLE", "CREATED"}, func(t service.Token) row {
		return row{t.ID, t.Name, string(t.Role), timeText(t.CreatedAt)}
	})
}

type createToken struct {
	Team name      `arg:"" help:"The team."`
	Name string    `arg:"" help:"Who or what will hold it."`
	Role auth.Role `required:"" placeholder:"ROLE" help:"owner, member or viewer."`
}

func (c *createToken) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodPost, tokensPath(c.Team), service.NewToken{NewAdminToken: service.NewAdminToken{Name: c.Name}, Role: c.Role}, func(t service.IssuedToken) []table {
		return []table{
			{{"token", t.ID}, {"name", t.Name}, {"role", string(t.Role)}, {"secret", t.Secret}},
			sentence("Keep the secret now: it cannot be shown again."),
		}
	})
}

type deleteToken struct {
	Team name `arg:"" help:"The team."`
	ID   name `arg:"" help:"The token's id, as list shows it."`
}

func (c *deleteToken) Run(ctx context.Context, s *session) error {
	return s.remove(ctx, c.ID.under(tokensPath(c.Team)), fmt.Sprintf("Deleted token %s of team %s.", c.ID, c.Team))
}
