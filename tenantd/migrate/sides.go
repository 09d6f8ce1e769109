package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// Sides is the condition of a migration's two copies. It covers the clusters between
// which keys move, since only those keys have two copies.
type Sides struct {
	migration        store.Migration
	leader, follower side
	// provisioned says that the follower's databases are the tenant's, and may have been written to.
	provisioned bool
}

type side struct {
	clusters  []string
	primaries []loss.Primary
	// down says why it does not serve, and lost how it has lost keys since it was last read.
	down, lost error
}

// readCluster returns the present primaries of a cluster.
type readCluster func(name string) ([]loss.Primary, error)

// Examine asks the nodes of both sides of an active migration.
func Examine(ctx context.Context, registry *store.Store, keyring *provision.Keyring, id string) (Sides, error) {
	s, err := readState(ctx, registry, keyring, id)
	if err != nil || s.Phase.Ended() {
		return Sides{migration: s.Migration}, err
	}
	return s.examine(ctx, s.askNodes(ctx)), nil
}

func (s state) askNodes(ctx context.Context) readCluster {
	return func(name string) ([]loss.Primary, error) { return mover.ReadPrimaries(ctx, s.cluster(name)) }
}

func (s state) examine(ctx context.Context, read readCluster) Sides {
	leader, follower := s.Sides()
	_, losing, gaining := leader.Partitions.Moves(follower.Partitions)
	sides := Sides{migration: s.Migration, provisioned: s.tenant.Provisioned()}
	var both sync.WaitGroup
	both.Go(func() { sides.leader = s.examineSide(ctx, losing, read) })
	both.Go(func() { sides.follower = s.examineSide(ctx, gaining, read) })
	both.Wait()
	if s.Progress.Lost != "" {
		sides.leader.lost = errors.New(s.Progress.Lost)
	}
	if sides.followerIsEmpty() {
		sides.leader.lost = nil // There is no better copy to protect.
	}
	return sides
}

// examineSide keeps the earlier readings of a cluster that does not serve.
func (s state) examineSide(ctx context.Context, clusters []string, read readCluster) side {
	readings, errs := make([][]loss.Primary, len(clusters)), make([]error, len(clusters))
	var all sync.WaitGroup
	for i, name := range clusters {
		all.Go(func() { readings[i], errs[i] = read(name) })
	}
	all.Wait()
	found := side{clusters: clusters, down: cmp.Or(errs...)}
	for i, name := range clusters {
		stillRuns := func(was loss.Primary) bool { return mover.StillRuns(ctx, s.cluster(name), was) }
		if before := loss.OfCluster(name, s.Primaries); errs[i] != nil {
			readings[i] = before
		} else {
			found.lost = cmp.Or(found.lost, loss.Detect(before, readings[i], stillRuns))
		}
	}
	found.primaries = slices.Concat(readings...)
	return found
}

// Describes reports whether a later state of the migration still has the same leader.
func (s Sides) Describes(m store.Migration) bool {
	return (s.migration.Phase == store.Switched) == (m.Phase == store.Switched)
}

func (s Sides) followerIsEmpty() bool {
	return !s.provisioned || s.follower.down == nil && loss.TotalKeys(s.follower.primaries) == 0
}

// Trouble says why the side that has the tenant is not both whole and serving, or is nil.
func (s Sides) Trouble() error {
	switch {
	case s.leader.lost != nil:
		return fmt.Errorf("the side that has the tenant may have lost keys (%w)", s.leader.lost)
	case s.leader.down != nil:
		return fmt.Errorf("the side that has the tenant does not serve (%w)", s.leader.down)
	}
	return nil
}

// outage says which side holds the migration up, and what an admin can do about it, or is nil.
func (s Sides) outage() error {
	end := "cancel"
	if s.migration.Phase == store.Switched {
		end = "decommission"
	}
	trouble := s.Trouble()
	if trouble == nil && s.follower.down != nil {
		trouble = fmt.Errorf("the side that takes the copies does not serve (%w)", s.follower.down)
	}
	if trouble == nil {
		return nil
	}
	return fmt.Errorf("%w; copying goes on once it is back, or `leasehold migrations %s %s` ends the migration", trouble, end, s.migration.ID)
}

// WipeLoss says what would be lost by giving up the follower, or is "" where nothing would.
func (s Sides) WipeLoss() string {
	if s.Trouble() == nil || s.followerIsEmpty() {
		return ""
	}
	return fmt.Sprintf("%v, so the copy on %s may be the only one of those keys", s.Trouble(), joinNames(s.follower.clusters))
}

// FollowerDown says why the follower could not serve the tenant, or is nil.
func (s Sides) FollowerDown() error {
	if !s.provisioned {
		return errors.New("its databases are not ready yet")
	}
	return s.follower.down
}

// syncedAt returns when the follower last had every write, or nil if it has no whole copy.
func (s Sides) syncedAt() *time.Time {
	if s.follower.lost != nil {
		return nil
	}
	return s.migration.Progress.SyncedAt
}

// TakeOverLoss says what the tenant would lack if the follower served it as it is.
func (s Sides) TakeOverLoss() string {
	copyOn, synced := "the copy on "+joinNames(s.follower.clusters), s.syncedAt()
	switch {
	case synced == nil:
		return copyOn + " is not known to be complete, so any key may be missing"
	case s.migration.Strategy == store.StrategyTTL:
		return fmt.Sprintf("%s may lack any write after %s, and has only the strings that were written whole", copyOn, synced.UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf("%s may lack any write after %s, the tenant's loaded scripts, and what streams' consumers have read or "+
		"acknowledged; a key over 64 KiB that was being copied just then may be incomplete", copyOn, synced.UTC().Format(time.RFC3339))
}

// WayBack tells an admin how to have the follower serve the tenant, and at what cost.
func (s Sides) WayBack() string {
	step := store.RequestSwitch
	if s.migration.Phase == store.Switched {
		step = store.RequestRollback
	}
	return fmt.Sprintf("to serve the tenant from the other side, ask for a %s with accept_loss (`leasehold migrations %s %s --accept-loss`): %s",
		step, step, s.migration.ID, s.TakeOverLoss())
}
