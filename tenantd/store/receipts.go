package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Receipt returns the sealed result of an earlier create.
func (r Reader) Receipt(ctx context.Context, id string) ([]byte, error) {
	return one(ctx, r, "read receipt", pgx.RowTo[[]byte], `SELECT sealed FROM receipts WHERE id = $1`, id)
}

// InsertReceipt keeps the sealed result of a create, if and only if the write commits.
func (tx Tx) InsertReceipt(ctx context.Context, id string, sealed []byte) error {
	return tx.exec(ctx, "add receipt", `INSERT INTO receipts (id, sealed) VALUES ($1, $2)`, id, sealed)
}

// DeleteReceipt lets a create that was undone be made again.
func (tx Tx) DeleteReceipt(ctx context.Context, id string) error {
	return tx.exec(ctx, "delete receipt", `DELETE FROM receipts WHERE id = $1`, id)
}
