package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/tenantd/auth"
)

// Principal is the token or the person that a session belongs to. The zero value is tenantd's own admin token.
type Principal struct {
	TokenID string
	Person  *auth.Person
}

// Session is a browser that is signed in, or a link that signs one in.
type Session struct {
	SecretHash string
	IsLink     bool
	Principal  Principal
}

// InsertSession adds a session that lasts for a time, and returns when it ends.
func (r Reader) InsertSession(ctx context.Context, session Session, lifetime time.Duration) (time.Time, error) {
	return one(ctx, r, "add session", pgx.RowTo[time.Time], `
		INSERT INTO sessions (secret_hash, is_link, token_id, person, expires_at)
		VALUES ($1, $2, nullif($3, ''), $4, now() + $5::interval) RETURNING expires_at`,
		session.SecretHash, session.IsLink, session.Principal.TokenID, session.Principal.Person, lifetime)
}

// SessionPrincipal returns the principal of a session that has not ended. It does not find a link.
func (r Reader) SessionPrincipal(ctx context.Context, hash string) (Principal, error) {
	return one(ctx, r, "read session", pgx.RowToStructByPos[Principal],
		`SELECT coalesce(token_id, ''), person FROM sessions WHERE secret_hash = $1 AND NOT is_link AND expires_at > now()`, hash)
}

// TakeLink removes a link that has not expired, and returns its principal. Of two calls at once, only one finds it.
func (s *Store) TakeLink(ctx context.Context, hash string) (Principal, error) {
	return one(ctx, s.Reader, "use link", pgx.RowToStructByPos[Principal],
		`DELETE FROM sessions WHERE secret_hash = $1 AND is_link AND expires_at > now() RETURNING coalesce(token_id, ''), person`, hash)
}

// DeleteSession ends a session, if there is one.
func (s *Store) DeleteSession(ctx context.Context, hash string) error {
	return s.exec(ctx, "end session", `DELETE FROM sessions WHERE secret_hash = $1`, hash)
}
