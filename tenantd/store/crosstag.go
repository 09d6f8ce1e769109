package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
)

// CrossTagOperation is a command that a tenant in mode single has used atomically
// across hash tags, which mode sharded would refuse with CROSSSLOT.
type CrossTagOperation struct {
	// Command is in lower case. It is "exec" for a transaction as a whole.
	Command string
	// Splittable says that the policy split_transactions would allow it.
	Splittable bool
	// Count is the number of uses since the command last went unused for KeepCrossTagOperations.
	Count  int64
	LastAt time.Time
}

// CrossTagOperations returns a tenant's operations that were last reported at or after since, the most used first.
func (r Reader) CrossTagOperations(ctx context.Context, tenant snapshot.TenantID, since time.Time) ([]CrossTagOperation, error) {
	return many(ctx, r, "list operations across hash tags", pgx.RowToStructByPos[CrossTagOperation], `
		SELECT command, splittable, count, at FROM cross_tag_operations
		WHERE tenant_id = $1 AND at >= $2 ORDER BY count DESC, command, splittable`, tenant, since)
}
