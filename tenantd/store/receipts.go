package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Receipt returns the encrypted result of an earlier request. The result is empty while that request is still running.
func (r Reader) Receipt(ctx context.Context, id string) ([]byte, error) {
	return one(ctx, r, "read receipt", pgx.RowTo[[]byte], `SELECT sealed FROM receipts WHERE id = $1`, id)
}

// InsertReceipt keeps the sealed result of a create, if and only if the write commits.
func (tx Tx) InsertReceipt(ctx context.Context, id string, sealed []byte) error {
	return tx.exec(ctx, "add receipt", `INSERT INTO receipts (id, sealed) VALUES ($1, $2)`, id, sealed)
}

// DeleteReceipt lets a request that has failed, or was undone, be made again.
func (r Reader) DeleteReceipt(ctx context.Context, id string) error {
	return r.exec(ctx, "delete receipt", `DELETE FROM receipts WHERE id = $1`, id)
}

// ClaimReceipt adds an empty receipt, and reports whether the caller is the one to fill it.
// A claim that is older than lease is taken over, since its process has died.
func (s *Store) ClaimReceipt(ctx context.Context, id string, lease time.Duration) (bool, error) {
	tag, err := s.db.Exec(ctx, `INSERT INTO receipts (id, sealed) VALUES ($1, '')
		ON CONFLICT (id) DO UPDATE SET created_at = now() WHERE receipts.sealed = '' AND receipts.created_at < now() - $2::interval`, id, lease)
	return tag.RowsAffected() == 1, wrap("claim receipt", err)
}

// FillReceipt keeps the sealed result of a request that has been claimed.
func (s *Store) FillReceipt(ctx context.Context, id string, sealed []byte) error {
	return s.exec(ctx, "fill receipt", `UPDATE receipts SET sealed = $2 WHERE id = $1`, id, sealed)
}
