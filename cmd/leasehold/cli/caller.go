package cli

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

type whoamiCommand struct{ connection }

func (whoamiCommand) Run(ctx context.Context, s *session) error {
	me, err := s.client.GetCaller(ctx)
	return show(s, me, err, func(me api.Caller) []table {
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
	link, err := s.client.CreateLink(ctx, api.NewLink{ExpiresInSeconds: (*int64)(c.ExpiresIn)})
	return show(s, link, err, func(link api.Link) []table {
		return []table{sentence(s.client.URL + link.Path)}
	})
}
