package cli

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

type whoamiCommand struct{ connection }

func (whoamiCommand) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodGet, "/v1/me", nil, func(me service.Caller) []table {
		facts := table{{"name", me.Name}}
		if me.Admin {
			facts = append(facts, row{"role", "admin"})
		}
		for _, m := range me.Teams {
			facts = append(facts, row{"role", string(m.Role) + " of " + m.Team})
		}
		return []table{append(facts, row{"expires", timeOrNever(me.ExpiresAt)})}
	})
}

type consoleCommand struct {
	connection
	ExpiresIn *seconds `placeholder:"TIME" help:"How long the link waits to be used, up to 1d (default: 10m)."`
}

func (c *consoleCommand) Run(ctx context.Context, s *session) error {
	return show(ctx, s, http.MethodPost, "/v1/me/sign-in-link", service.NewLink{ExpiresInSeconds: (*int64)(c.ExpiresIn)}, func(link service.Link) []table {
		return []table{sentence(s.client.URL + link.Path)}
	})
}
