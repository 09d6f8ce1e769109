package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

const (
	// crossTagHours is how far back traffic counts as recent.
	crossTagHours = 24
	// crossTagNamed is the most commands that a refusal names.
	crossTagNamed = 10
)

// CrossTagError names the recent commands of a tenant that would fail once it is sharded.
type CrossTagError []store.CrossTagOperation

func (e CrossTagError) Error() string {
	var named []string
	for _, op := range e[:min(len(e), crossTagNamed)] {
		named = append(named, fmt.Sprintf("%s (last at %s)", strings.ToUpper(op.Command), op.LastAt.UTC().Format(time.RFC3339)))
	}
	if len(e) > crossTagNamed {
		named = append(named, fmt.Sprintf("%d more", len(e)-crossTagNamed))
	}
	remedy := "give their keys one hash tag"
	if slices.ContainsFunc(e, func(op store.CrossTagOperation) bool { return op.Splittable }) {
		remedy += ", set split_transactions where MULTI only batches"
	}
	return fmt.Sprintf("in the last %d hours the tenant has run atomic operations across hash tags, which would get CROSSSLOT in mode sharded: %s; "+
		"%s, or set force (--force) to move all the same", crossTagHours, strings.Join(named, ", "), remedy)
}

// CheckCrossTag returns a CrossTagError if the next switch or rollback would make the tenant sharded, and the
// tenant has lately run atomic commands across hash tags. A migration with Force set is not checked.
func CheckCrossTag(ctx context.Context, r store.Reader, m store.Migration, policy snapshot.Policy) error {
	if leader, follower := m.Sides(); m.Settings.Force || leader.Mode != snapshot.ModeSingle || follower.Mode != snapshot.ModeSharded {
		return nil
	}
	recent, err := r.CrossTagOperations(ctx, m.Tenant, time.Now().Add(-crossTagHours*time.Hour))
	recent = slices.DeleteFunc(recent, func(op store.CrossTagOperation) bool { return op.Splittable && policy.SplitTransactions })
	if err != nil || len(recent) == 0 {
		return err
	}
	return CrossTagError(recent)
}
