package provision

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// burstRounds is how many changes in a row a reconciler follows without delay.
const burstRounds = 20

// reconciler looks after one cluster for one term of its lease.
type reconciler struct {
	// Fixed: admin, external and sentinels from the first load on.
	*Provisioner
	lease        store.Lease
	log          *slog.Logger
	admin        engine.Access
	external     bool
	sentinels    []*managedSentinel
	newReading   chan struct{} // a node has a new reading
	newStatus    chan struct{} // there is a new status
	wantReadings chan struct{} // the reaper wants new readings
	children     sync.WaitGroup

	// Shared with the nodes, the reaper and the rescuer.
	plan      atomic.Pointer[plan]
	topology  atomic.Pointer[[]engine.Node]
	status    atomic.Pointer[status]
	nodeCount atomic.Int64 // the number of nodes
	// mayChangeNodes is set while the nodes may be changed. See vet.
	mayChangeNodes atomic.Bool

	// Owned by run.
	cluster  store.Cluster
	nodes    map[string]*managedNode
	reported time.Time
}

func newReconciler(p *Provisioner, lease store.Lease) *reconciler {
	return &reconciler{
		Provisioner:  p,
		lease:        lease,
		log:          p.Log.With("cluster", lease.Cluster),
		newReading:   make(chan struct{}, 1),
		newStatus:    make(chan struct{}, 1),
		wantReadings: make(chan struct{}, 1),
		nodes:        map[string]*managedNode{},
	}
}

func (rc *reconciler) run(ctx context.Context) {
	defer rc.children.Wait()
	rc.children.Go(func() { rc.runWiper(ctx) })
	rc.children.Go(func() { rc.runRunawayHandler(ctx) })
	failures := failureLog{log: rc.log, message: "cannot bring the cluster in line with the registry"}
	ticker := time.NewTicker(rc.Interval)
	defer ticker.Stop()

	// A burst of writes is read at one go, and so are the readings of a large cluster's nodes.
	loads, rounds := rate.NewLimiter(rate.Every(rc.Interval/5), burstRounds), rate.NewLimiter(rate.Every(rc.Interval/20), 2*burstRounds)
	var changed <-chan struct{}
	for stale := true; ; {
		var err error
		time.Sleep(rounds.Reserve().Delay())
		if stale {
			time.Sleep(loads.Reserve().Delay())
			changed = rc.Store.Changed()
			err = rc.load(ctx)
			stale = err != nil
		}
		if rc.plan.Load() != nil {
			s := rc.buildStatus(ctx)
			if err == nil {
				err = rc.advance(ctx, s)
			}
		}
		failures.record(ctx, err)
		progress := rc.newReading
		if err != nil {
			progress = nil // or every reading would try Postgres again
		}
		select {
		case <-progress:
		case <-rc.wantReadings:
			rc.wakeNodes()
		case <-changed:
			stale = true
		case <-ticker.C:
			stale = true
			rc.requestTopology()
		case <-ctx.Done():
			return
		}
	}
}

// load makes a plan from the registry, if that has changed, and wakes the nodes.
func (rc *reconciler) load(term context.Context) error {
	ctx, cancel := context.WithTimeout(term, registryTimeout)
	defer cancel()
	current := rc.plan.Load()
	if version, err := rc.Store.Version(ctx); err != nil || current != nil && current.version == version {
		return err
	}
	var (
		cluster   store.Cluster
		mark      store.Mark
		history   snapshot.History
		residents []store.Resident
	)
	version, err := rc.Store.Read(ctx, func(r store.Reader) (err error) {
		if err := r.CheckLease(ctx, rc.lease); err != nil {
			return err
		}
		if cluster, err = r.Cluster(ctx, rc.lease.Cluster); err != nil {
			return err
		}
		if mark, err = r.LatestMark(ctx, cluster.ID); err != nil {
			return err
		}
		if history, err = rc.history(ctx, r); err != nil {
			return err
		}
		residents, err = r.Residents(ctx, cluster.ID)
		return err
	})
	if err == nil && current != nil && current.history.Mark != history.Mark {
		err = rc.checkMarkKept(ctx, current.history.Mark)
	}
	if err != nil {
		return err
	}
	if current == nil {
		if cluster.Stale {
			rc.log.Error(StaleWarning(cluster.Name))
		}
		rc.external = cluster.External()
		if rc.admin, err = rc.Keyring.Admin(cluster); err != nil {
			return err
		}
		if err := rc.watchSentinels(term, cluster); err != nil {
			return err
		}
	}
	rc.cluster = cluster
	// Most writes are about other clusters, and must not cost a visit to each node of this one.
	if current != nil && current.mark == mark && reflect.DeepEqual(current.residents, residents) && reflect.DeepEqual(current.ownNotifications, cluster.OwnNotifications) {
		same := *current
		same.version = version
		if history != current.history {
			same.history, same.historyLoaded = history, time.Now()
		}
		rc.plan.Store(&same)
		// A few nodes can hear at once of what has been withdrawn. Many hear at their next look.
		if history.Journal != current.history.Journal && rc.nodeCount.Load() <= fullRateAuditNodes {
			rc.wakeNodes()
		}
		return nil
	}
	rc.plan.Store(rc.newPlan(version, mark, history, cluster, residents))
	rc.wakeNodes()
	return nil
}

// scaledInterval returns a number of intervals for each so many nodes, and at least that number.
// Routine work done at that pace costs no more in a larger cluster.
func (rc *reconciler) scaledInterval(intervals, nodes int64) time.Duration {
	return time.Duration(intervals*max(rc.nodeCount.Load(), nodes)) * rc.Interval / time.Duration(nodes)
}

func (rc *reconciler) wakeNodes() {
	for _, n := range rc.nodes {
		signal(n.wake)
	}
}

// advance records a status, and whatever it allows new tenants to do next.
func (rc *reconciler) advance(ctx context.Context, s *status) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if trusted, err := rc.checkRegistry(ctx, s); !trusted || s.applied == 0 {
		return err
	}
	rc.status.Store(s)
	signal(rc.newStatus)
	if err := rc.report(ctx, s); err != nil || s.observed.Problem() != "" {
		return err
	}
	if err := rc.saveNotifications(ctx, s); err != nil {
		return err
	}
	if advanced, err := rc.advanceExtra(ctx, s); advanced || err != nil {
		return err
	}
	var verified []store.Resident
	for _, r := range s.plan.residents {
		switch {
		case r.Ready || r.StateVersion > s.applied, slices.ContainsFunc(r.Extra, func(e store.Extra) bool { return e.Stage != store.StageReady }):
		case slices.Contains(s.inUse, r.Database) && !rc.external:
			if moved, err := rc.renumber(ctx, s, r); moved || err != nil {
				return err
			}
		default:
			verified = append(verified, r)
		}
	}
	if len(verified) == 0 {
		return nil
	}
	rc.Hook.Reach(StepVerified)
	if err := rc.write(ctx, func(tx store.Tx) error {
		for _, r := range verified {
			if err := tx.MarkReady(ctx, rc.lease, r); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	rc.Hook.Reach(StepReady)
	return rc.load(ctx)
}

func (rc *reconciler) report(ctx context.Context, s *status) error {
	c := &rc.cluster
	ready := c.Ready || !c.Stale && s.observed.Problem() == ""
	// The snapshot's headroom follows from the primaries and their memory.
	resized := s.observed.Primaries() != c.Observed.Primaries() || s.observed.NodeMemory != c.Observed.NodeMemory
	if ready != c.Ready || resized || !slices.Equal(s.observed.Addrs(), c.Observed.Addrs()) {
		if err := rc.write(ctx, func(tx store.Tx) error { return tx.Publish(ctx, rc.lease, s.observed, ready) }); err != nil {
			return err
		}
		c.Observed, c.Ready = s.observed, ready
	}
	const useIntervals = 5 // between reports that bring only the nodes' use
	applied := s.applied
	if s.notificationsPending { // A request that waits for this version expects to hear the next write's events.
		applied = c.AppliedVersion
	}
	if applied != c.AppliedVersion || !reflect.DeepEqual(s.observed.WithoutUse(), c.Observed.WithoutUse()) || time.Since(rc.reported) > useIntervals*rc.Interval {
		if err := rc.Store.Report(ctx, rc.lease, s.observed, applied); err != nil {
			return err
		}
		c.Observed, c.AppliedVersion, rc.reported = s.observed, applied, time.Now()
	}
	return nil
}

// renumber moves a new tenant off a database that turned out to be in use.
func (rc *reconciler) renumber(ctx context.Context, s *status, r store.Resident) (moved bool, err error) {
	return rc.replaceNumber(ctx, s, r.Database, func(tx store.Tx, free int) error { return tx.Renumber(ctx, rc.lease, r, free) })
}

// replaceNumber has take reserve a free database in place of one that is in use.
func (rc *reconciler) replaceNumber(ctx context.Context, s *status, used int, take func(tx store.Tx, free int) error) (moved bool, err error) {
	numbers := placement.Cluster{Databases: s.observed.Databases, Assigned: s.plan.databases(), Foreign: s.inUse}
	if _, ok := numbers.FreeDatabase(); !ok {
		return false, nil // the request times out, unless one is freed
	}
	if err := rc.write(ctx, func(tx store.Tx) error {
		loads, err := tx.Loads(ctx)
		if err != nil {
			return err
		}
		numbers.Assigned, numbers.Extra = loads[rc.lease.ClusterID].Databases, loads[rc.lease.ClusterID].Extra
		if number, ok := numbers.FreeDatabase(); ok {
			return take(tx, number)
		}
		return nil
	}); err != nil {
		return false, err
	}
	rc.log.Warn("a database that no tenant has is in use; leaving it alone", "database", used)
	return true, rc.load(ctx)
}

// write changes the registry, provided that the term is not over.
func (rc *reconciler) write(ctx context.Context, change func(store.Tx) error) error {
	_, err := rc.Store.Write(ctx, func(tx store.Tx) error {
		if err := tx.CheckLease(ctx, rc.lease); err != nil {
			return err
		}
		return change(tx)
	})
	return err
}
