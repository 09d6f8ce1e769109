package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// Witness is the record of a gateway or a node that has seen writes which the registry lacks.
type Witness struct {
	// Source is "pool NAME" for a gateway, and "cluster NAME" for a node.
	Source string
	// Mark is the latest mark that the witness has seen.
	Mark int64
	// Journal is the journal that came with that mark. See ParseJournal.
	Journal string
	// Tenants are those of a gateway's snapshot, without backend passwords.
	Tenants    []snapshot.Tenant
	RecordedAt time.Time
}

// Witnesses returns the witnesses that no recovery has dealt with, the one with the latest mark first.
func (r Reader) Witnesses(ctx context.Context) ([]Witness, error) {
	return many(ctx, r, "list witnesses", pgx.RowToStructByPos[Witness],
		`SELECT source, mark, journal, tenants, recorded_at FROM witnesses ORDER BY mark DESC, source`)
}

// HasWitness reports whether a witness with this source and mark has been recorded.
func (r Reader) HasWitness(ctx context.Context, source string, mark int64) (bool, error) {
	return one(ctx, r, "look for a witness", pgx.RowTo[bool], `SELECT EXISTS (SELECT FROM witnesses WHERE source = $1 AND mark = $2)`, source, mark)
}

// AddWitness records a witness, which makes the registry and every cluster Stale. It does nothing if a recovery has
// accounted for the mark meanwhile. The first witness ends all sessions, since a lost write may have ended any of them.
func (s *Store) AddWitness(ctx context.Context, w Witness) error {
	if recorded, err := s.HasWitness(ctx, w.Source, w.Mark); recorded || err != nil {
		return err
	}
	_, err := s.Write(ctx, func(tx Tx) error {
		return tx.exec(ctx, "record that the registry is stale", `
			WITH added AS (
				INSERT INTO witnesses (source, mark, journal, tenants)
				SELECT $1, $2, $3, coalesce($4::jsonb, '[]') FROM registry WHERE $2 > recovered_mark ON CONFLICT DO NOTHING RETURNING mark
			), ended AS (
				DELETE FROM sessions WHERE EXISTS (TABLE added) AND NOT EXISTS (TABLE witnesses)
			)
			UPDATE clusters SET stale = true, `+endTerm+` WHERE NOT stale AND EXISTS (TABLE added)`, w.Source, w.Mark, w.Journal, w.Tenants)
	})
	return err
}
