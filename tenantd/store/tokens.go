package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/api"
)

// Token lets its holder use the API in a role of one team, or as an admin.
type Token struct {
	ID string
	// TeamID and Team are zero for an admin's token.
	TeamID                int64
	Team                  string
	Name                  string
	Role                  api.Role
	CreatedAt             time.Time
	ExpiresAt, LastUsedAt *time.Time
	Expired               bool
	// Maker is the actor who made it, and Origin the first in the chain of tokens that led to it.
	// Both are empty if that is not known.
	Maker, Origin string
}

const selectTokens = `
	SELECT t.id, coalesce(team_id, 0), coalesce(teams.name, ''), t.name, role, t.created_at, expires_at, last_used_at, NOT` + unexpired + `,
		coalesce(makers[cardinality(makers)], ''), coalesce(makers[1], '')
	FROM tokens t LEFT JOIN teams ON teams.id = team_id `

// Token returns the token with an id.
func (r Reader) Token(ctx context.Context, id string) (Token, error) {
	return one(ctx, r, "read token", pgx.RowToStructByPos[Token], selectTokens+`WHERE t.id = $1`, id)
}

// TokenByHash returns the token whose secret has a hash.
func (r Reader) TokenByHash(ctx context.Context, hash string) (Token, error) {
	return one(ctx, r, "read token", pgx.RowToStructByPos[Token], selectTokens+`WHERE secret_hash = $1`, hash)
}

// TokenPage returns one page of a team's tokens, by id. With the team 0 it returns the admins' tokens.
func (r Reader) TokenPage(ctx context.Context, team int64, page Page) ([]Token, error) {
	return many(ctx, r, "list tokens", pgx.RowToStructByPos[Token],
		selectTokens+`WHERE (team_id = $1 OR $1 = 0 AND team_id IS NULL) AND t.id > $2 ORDER BY t.id LIMIT $3`, team, page.After, page.Limit)
}

// InsertToken adds a token, and returns it as stored. If its Maker is a token, it inherits that token's chain of makers.
// If its Maker is a person, unverifiedEmail is that person's.
func (tx Tx) InsertToken(ctx context.Context, t Token, secretHash, unverifiedEmail string) (Token, error) {
	if err := tx.exec(ctx, "add token",
		`WITH maker AS (SELECT makers, unverified_email FROM tokens WHERE 'token/' || id = $7)
		INSERT INTO tokens (id, team_id, name, role, secret_hash, expires_at, makers, unverified_email)
		VALUES ($1, nullif($2::bigint, 0), $3, $4, $5, $6, (SELECT makers FROM maker) || $7::text, coalesce((SELECT unverified_email FROM maker), $8))`,
		t.ID, t.TeamID, t.Name, t.Role, secretHash, t.ExpiresAt, t.Maker, unverifiedEmail); err != nil {
		return Token{}, err
	}
	return tx.Token(ctx, t.ID)
}

// DeleteToken removes a token, and the sessions that it started.
func (tx Tx) DeleteToken(ctx context.Context, id string) error {
	return tx.execOne(ctx, "delete token", `DELETE FROM tokens WHERE id = $1`, id)
}

// NoteTokenUse records that a token has been used now.
func (s *Store) NoteTokenUse(ctx context.Context, id string) error {
	return s.exec(ctx, "record the token's use", `UPDATE tokens SET last_used_at = now() WHERE id = $1`, id)
}
