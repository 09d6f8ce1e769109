package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// sessionActor is the SQL for the actor of a row of sessions, spelled as in tokens.makers.
const sessionActor = `coalesce('person/' || (person ->> 'name'), 'token/' || token_id, 'admin')`

// fromActor is the SQL condition for the tokens that the actor $1 made, directly or through other tokens. An address also
// matches a person who claimed it without verification. That is safe, since it is used only to list and to revoke.
const fromActor = `($1 = ANY (makers) OR $1 = 'person/' || nullif(unverified_email, ''))`

// Person is a person from the identity provider who still has a session, or has made a token that still exists.
type Person struct {
	// Actor is person/NAME.
	Actor           string
	UnverifiedEmail string
	// Sessions counts sessions and links, including those that were opened with the person's tokens.
	Sessions, Tokens int64
}

// People returns every Person, by name.
func (r Reader) People(ctx context.Context) ([]Person, error) {
	return many(ctx, r, "list people", pgx.RowToStructByPos[Person], `
		SELECT actor, coalesce(max(email), ''), count(*) FILTER (WHERE is_session), count(*) FILTER (WHERE NOT is_session)
		FROM (
			SELECT coalesce(makers[1], `+sessionActor+`), person ->> 'unverified_email', true
			FROM sessions s LEFT JOIN tokens ON tokens.id = token_id WHERE s.expires_at > now()
			UNION ALL
			SELECT makers[1], unverified_email, false FROM tokens
		) held (actor, email, is_session)
		WHERE actor LIKE 'person/%' GROUP BY actor ORDER BY actor`)
}

// EndSessions removes an actor's sessions and links, and those that were opened with the tokens
// that came from the actor. It returns how many there were.
func (tx Tx) EndSessions(ctx context.Context, actor string) (int64, error) {
	tag, err := tx.db.Exec(ctx, `
		DELETE FROM sessions WHERE expires_at > now()
		AND (`+sessionActor+` = $1 OR 'person/' || (person ->> 'unverified_email') = $1 OR token_id IN (SELECT id FROM tokens WHERE `+fromActor+`))`, actor)
	return tag.RowsAffected(), wrap("end sessions", err)
}

// TokensFrom returns the tokens that an actor made, and those made with them in turn, oldest first.
func (r Reader) TokensFrom(ctx context.Context, actor string) ([]Token, error) {
	return many(ctx, r, "list tokens", pgx.RowToStructByPos[Token], selectTokens+`WHERE `+fromActor+` ORDER BY t.created_at, t.id`, actor)
}
