package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/mover"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// Sides is the health of a migration's leader and follower. It covers only the clusters between which keys
// move, since only those keys have two copies.
type Sides struct {
	migration        store.Migration
	leader, follower side
	// provisioned is true once the follower's databases are ready, so that keys may have been copied there.
	provisioned bool
}

type side struct {
	clusters  []string
	primaries []loss.Primary
	// down says why the side does not serve. lost says how it may have lost keys since the stored readings.
	down, lost error
}

// readCluster returns a reading of each of a cluster's primaries.
type readCluster func(name string) ([]loss.Primary, error)

// Examine reads the primaries of both sides of a migration, and compares them with the stored readings. It
// changes nothing. For a migration that has ended it asks no node.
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

// examineSide reads one side's clusters. For a cluster that does not answer it keeps the stored readings, so
// that a loss can still be detected once the cluster is back.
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

// SameLeader reports whether a later state of the migration has the same leader, so that s still applies.
func (s Sides) SameLeader(m store.Migration) bool {
	return (s.migration.Phase == api.PhaseSwitched) == (m.Phase == api.PhaseSwitched)
}

func (s Sides) followerIsEmpty() bool {
	return !s.provisioned || s.follower.down == nil && loss.TotalKeys(s.follower.primaries) == 0
}

// LeaderProblem says how the leader has lost keys, or why it does not serve. It is nil for a healthy leader.
func (s Sides) LeaderProblem() error {
	switch {
	case s.leader.lost != nil:
		return fmt.Errorf("the side that has the tenant may have lost keys (%w)", s.leader.lost)
	case s.leader.down != nil:
		return fmt.Errorf("the side that has the tenant does not serve (%w)", s.leader.down)
	}
	return nil
}

// outage says which side holds the migration up, and what an admin can do about it. It is nil if neither
// does.
func (s Sides) outage() error {
	end := "cancel"
	if s.migration.Phase == api.PhaseSwitched {
		end = "decommission"
	}
	problem := s.LeaderProblem()
	if problem == nil && s.follower.down != nil {
		problem = fmt.Errorf("the side that takes the copies does not serve (%w)", s.follower.down)
	}
	if problem == nil {
		return nil
	}
	return fmt.Errorf("%w; copying goes on once it is back, or `leasehold migrations %s %s` ends the migration", problem, end, s.migration.ID)
}

// WipeLoss says what could be lost by wiping the follower. It is "" if nothing could.
func (s Sides) WipeLoss() string {
	if s.LeaderProblem() == nil || s.followerIsEmpty() {
		return ""
	}
	return fmt.Sprintf("%v, so the copy on %s may be the only one of those keys", s.LeaderProblem(), joinNames(s.follower.clusters))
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
	case s.migration.Strategy == api.StrategyTTL:
		return fmt.Sprintf("%s may lack any write after %s, and has only the strings that were written whole", copyOn, synced.UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf("%s may lack any write after %s, the tenant's loaded scripts, and what streams' consumers have read or "+
		"acknowledged; a key over 64 KiB that was being copied just then may be incomplete", copyOn, synced.UTC().Format(time.RFC3339))
}

// TakeOverAdvice tells an admin how to have the follower serve the tenant, and what that may lose.
func (s Sides) TakeOverAdvice() string {
	step := api.PendingSwitch
	if s.migration.Phase == api.PhaseSwitched {
		step = api.PendingRollback
	}
	return fmt.Sprintf("to serve the tenant from the other side, ask for a %s with accept_loss (`leasehold migrations %s %s --accept-loss`): %s",
		step, step, s.migration.ID, s.TakeOverLoss())
}

// checkSides compares both sides' primaries with their stored readings, and stores the new readings. It fails
// unless both sides serve and the leader has lost no keys. The follower must then be left as it is.
func (d *driver) checkSides(ctx context.Context, read readCluster) error {
	sides := d.examine(ctx, read)
	// A syncer notices a flush at once. The readings may not show it, if the tenant has filled the node again.
	if seen := d.seenLoss; seen != nil && slices.Contains(sides.follower.clusters, seen.Cluster) {
		sides.follower.lost = seen
	} else if seen != nil && !sides.followerIsEmpty() {
		sides.leader.lost = cmp.Or(sides.leader.lost, error(seen))
	}
	if err := d.recordSides(ctx, sides); err != nil {
		return err
	}
	d.seenLoss = nil
	if problem := sides.LeaderProblem(); problem != nil && !sides.followerIsEmpty() {
		return fmt.Errorf("%w, so the other side is left as it is; %s", problem, sides.TakeOverAdvice())
	}
	return cmp.Or(sides.outage(), sides.FollowerDown())
}

// recordSides stores the readings of both sides, and any loss of the leader's, unless nothing has changed.
func (d *driver) recordSides(ctx context.Context, sides Sides) (err error) {
	progress, primaries := d.Progress, slices.Concat(sides.leader.primaries, sides.follower.primaries)
	progress.SyncedAt, progress.Lost = sides.syncedAt(), ""
	if sides.leader.lost != nil {
		progress.Lost = storableText(sides.leader.lost)
	}
	switch {
	case progress.Lost != d.Progress.Lost:
		if progress.Lost != "" {
			d.warn("the side that has the tenant may have lost keys, so the other is left as it is")
		}
		// This makes a new version of the registry, so that package provision turns notifications off.
		_, err = d.write(ctx, func(ctx context.Context, tx store.Tx, _ store.Migration) error {
			return tx.RecordPrimaries(ctx, d.lease, primaries, progress)
		})
	case sides.follower.lost != nil || !loss.Equivalent(d.Primaries, primaries):
		ctx, cancel := context.WithTimeout(ctx, registryTimeout)
		defer cancel()
		err = d.Store.RecordPrimaries(ctx, d.lease, primaries, progress)
	default:
		return nil
	}
	if err == nil {
		d.Primaries, d.Progress = primaries, progress
	}
	return err
}

// rememberLoss keeps err for the next checkSides, if it reports a loss of keys.
func (d *driver) rememberLoss(err error) {
	if seen, ok := errors.AsType[*loss.Error](err); ok {
		d.seenLoss = seen
	}
}

// lastReadings returns a readCluster that asks no node, but gives the mover's latest readings.
func lastReadings(m *mover.Mover) readCluster {
	return func(name string) ([]loss.Primary, error) { return m.Primaries(name), nil }
}

func joinNames(clusters []string) string { return strings.Join(clusters, ", ") }
