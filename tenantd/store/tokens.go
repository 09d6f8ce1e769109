package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/auth"
)

// Token lets its holder use the API in a role of one team.
type Token struct {
	ID        string
	TeamID    int64
	Team      string
	Name      string
	Role      auth.Role
	CreatedAt time.Time
}

const selectTokens = `SELECT t.id, team_id, teams.name, t.name, role, t.created_at FROM tokens t JOIN teams ON teams.id = team_id `

// Token returns one of a team's tokens.
func (r Reader) Token(ctx context.Context, team int64, id string) (Token, error) {
	return one(ctx, r, "read token", pgx.RowToStructByPos[Token], selectTokens+`WHERE team_id = $1 AND t.id = $2`, team, id)
}

// TokenByHash returns the token whose secret has a hash.
func (r Reader) TokenByHash(ctx context.Context, hash string) (Token, error) {
	return one(ctx, r, "read token", pgx.RowToStructByPos[Token], selectTokens+`WHERE secret_hash = $1`, hash)
}

// TokenPage returns some of a team's tokens, by id.
func (r Reader) TokenPage(ctx context.Context, team int64, page Page) ([]Token, error) {
	return many(ctx, r, "list tokens", pgx.RowToStructByPos[Token],
		selectTokens+`WHERE team_id = $1 AND t.id > $2 ORDER BY t.id LIMIT $3`, team, page.After, page.Limit)
}

// InsertToken adds a token, and returns it as stored.
func (tx Tx) InsertToken(ctx context.Context, t Token, secretHash string) (Token, error) {
	if err := tx.exec(ctx, "add token", `INSERT INTO tokens (id, team_id, name, role, secret_hash) VALUES ($1, $2, $3, $4, $5)`,
		t.ID, t.TeamID, t.Name, t.Role, secretHash); err != nil {
		return Token{}, err
	}
	return tx.Token(ctx, t.TeamID, t.ID)
}

// DeleteToken removes a token.
func (tx Tx) DeleteToken(ctx context.Context, id string) error {
	return tx.execOne(ctx, "delete token", `DELETE FROM tokens WHERE id = $1`, id)
}
