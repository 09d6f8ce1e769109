package cli

import (
	"cmp"
	"context"
	"fmt"

	"example.com/leasehold/tenantd/api"
)

type peopleCommand struct {
	connection
	List    listPeople     `cmd:"" help:"List the people who are signed in, or whose tokens are left."`
	Tokens  listMadeTokens `cmd:"" help:"List the tokens that somebody made, and those made with them in turn."`
	SignOut signOutPerson  `cmd:"" help:"End somebody's sessions, and those opened with their tokens."`
}

type listPeople struct{}

func (listPeople) Run(ctx context.Context, s *session) error {
	people, err := s.client.ListPeople(ctx)
	return show(s, people, err, pageRows(row{"NAME", "UNVERIFIED-EMAIL", "SESSIONS", "TOKENS"}, func(p api.Person) row {
		return row{p.Name, p.UnverifiedEmail, fmt.Sprint(p.Sessions), fmt.Sprint(p.Tokens)}
	}))
}

type ofActor struct {
	Actor string `arg:"" help:"An email address, or as in the audit log: person/NAME, token/ID or admin."`
}

type listMadeTokens struct{ ofActor }

func (c *listMadeTokens) Run(ctx context.Context, s *session) error {
	tokens, err := s.client.ListTokensByMaker(ctx, api.ActorFilter{Actor: c.Actor})
	return show(s, tokens, err, pageRows(append(row{"TEAM"}, tokenHeader()...), func(t api.Token) row {
		return append(row{cmp.Or(t.Team, "(admins)")}, summarizeToken(t)...)
	}))
}

type signOutPerson struct {
	ofActor
	DeleteTokens bool `help:"Also delete the tokens that they made, and those made with them in turn."`
}

func (c *signOutPerson) Run(ctx context.Context, s *session) error {
	revoked, err := s.client.SignOutPerson(ctx, api.Revocation{Actor: c.Actor, DeleteTokens: c.DeleteTokens})
	return show(s, revoked, err, func(r api.Revoked) []table {
		return []table{{
			{"actor", r.Actor}, {"sessions ended", fmt.Sprint(r.SessionsEnded)},
			{"tokens deleted", fmt.Sprint(r.TokensDeleted)}, {"tokens left", fmt.Sprint(r.TokensLeft)},
		}}
	})
}
