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

// freeRounds is how many changes in a row a keeper follows without delay.
const freeRounds = 20

// keeper looks after one cluster for one term of its lease.
type keeper struct {
	// Fixed: admin, external and sentinels from the first load on.
	*Provisioner
	lease     store.Lease
	log       *slog.Logger
	admin     engine.Access
	external  bool
	sentinels []*sentinel
	progress  chan struct{} // a node has a new reading
	reap      chan struct{} // there is a new status
	recheck   chan struct{} // the reaper wants new readings
	children  sync.WaitGroup

	// Shared with the nodes, the reaper and the rescuer.
	plan   atomic.Pointer[plan]
	view   atomic.Pointer[[]engine.Node]
	status atomic.Pointer[status]
	size   atomic.Int64 // the number of nodes
	// trusted is set while the nodes may be changed. See vet.
	trusted atomic.Bool

	// Owned by run.
	cluster  store.Cluster
	nodes    map[string]*node
	reported time.Time
}

func newKeeper(p *Provisioner, lease store.Lease) *keeper {
	return &keeper{
		Provisioner: p,
		lease:       lease,
		log:         p.Log.With("cluster", lease.Cluster),
		progress:    make(chan struct{}, 1),
		reap:        make(chan struct{}, 1),
		recheck:     make(chan struct{}, 1),
		nodes:       map[string]*node{},
	}
}

func (k *keeper) run(ctx context.Context) {
	defer k.children.Wait()
	k.children.Go(func() { k.runReaper(ctx) })
	k.children.Go(func() { k.runRescuer(ctx) })
	failures := failureLog{log: k.log, message: "cannot bring the cluster in line with the registry"}
	ticker := time.NewTicker(k.Interval)
	defer ticker.Stop()

	// A burst of writes is read at one go, and so are the readings of a large cluster's nodes.
	loads, rounds := rate.NewLimiter(rate.Every(k.Interval/5), freeRounds), rate.NewLimiter(rate.Every(k.Interval/20), 2*freeRounds)
	var changed <-chan struct{}
	for stale := true; ; {
		var err error
		time.Sleep(rounds.Reserve().Delay())
		if stale {
			time.Sleep(loads.Reserve().Delay())
			changed = k.Store.Changed()
			err = k.load(ctx)
			stale = err != nil
		}
		if k.plan.Load() != nil {
			s := k.assess(ctx)
			if err == nil {
				err = k.advance(ctx, s)
			}
		}
		failures.note(ctx, err)
		progress := k.progress
		if err != nil {
			progress = nil // or every reading would try Postgres again
		}
		select {
		case <-progress:
		case <-k.recheck:
			k.wakeNodes()
		case <-changed:
			stale = true
		case <-ticker.C:
			stale = true
			k.requestView()
		case <-ctx.Done():
			return
		}
	}
}

// load makes a plan from the registry, if that has changed, and wakes the nodes.
func (k *keeper) load(term context.Context) error {
	ctx, cancel := context.WithTimeout(term, registryTimeout)
	defer cancel()
	current := k.plan.Load()
	if version, err := k.Store.Version(ctx); err != nil || current != nil && current.version == version {
		return err
	}
	var (
		cluster   store.Cluster
		mark      store.Mark
		history   snapshot.History
		residents []store.Resident
	)
	version, err := k.Store.Read(ctx, func(r store.Reader) (err error) {
		if err := r.CheckLease(ctx, k.lease); err != nil {
			return err
		}
		if cluster, err = r.Cluster(ctx, k.lease.Cluster); err != nil {
			return err
		}
		if mark, err = r.LatestMark(ctx, cluster.ID); err != nil {
			return err
		}
		if history, err = k.history(ctx, r); err != nil {
			return err
		}
		residents, err = r.Residents(ctx, cluster.ID)
		return err
	})
	if err == nil && current != nil && current.history.Mark != history.Mark {
		err = k.checkPast(ctx, current.history.Mark)
	}
	if err != nil {
		return err
	}
	if current == nil {
		if cluster.Stale {
			k.log.Error(StaleWarning(cluster.Name))
		}
		k.external = cluster.External()
		if k.admin, err = k.Keyring.Admin(cluster); err != nil {
			return err
		}
		if err := k.watchSentinels(term, cluster); err != nil {
			return err
		}
	}
	k.cluster = cluster
	// Most writes are about other clusters, and must not cost a visit to each node of this one.
	if current != nil && current.mark == mark && reflect.DeepEqual(current.residents, residents) && reflect.DeepEqual(current.ownNotifications, cluster.OwnNotifications) {
		same := *current
		same.version = version
		if history != current.history {
			same.history, same.historyLoaded = history, time.Now()
		}
		k.plan.Store(&same)
		// A few nodes can hear at once of what has been withdrawn. Many hear at their next look.
		if history.Journal != current.history.Journal && k.size.Load() <= auditedTogether {
			k.wakeNodes()
		}
		return nil
	}
	k.plan.Store(k.newPlan(version, mark, history, cluster, residents))
	k.wakeNodes()
	return nil
}

// spaced returns a number of intervals for each so many nodes, and at least that number.
// Routine work done at that pace costs no more in a larger cluster.
func (k *keeper) spaced(intervals, nodes int64) time.Duration {
	return time.Duration(intervals*max(k.size.Load(), nodes)) * k.Interval / time.Duration(nodes)
}

func (k *keeper) wakeNodes() {
	for _, n := range k.nodes {
		nudge(n.wake)
	}
}

// advance records a status, and whatever it allows new tenants to do next.
func (k *keeper) advance(ctx context.Context, s *status) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if trusted, err := k.vet(ctx, s); !trusted || s.applied == 0 {
		return err
	}
	k.status.Store(s)
	nudge(k.reap)
	if err := k.report(ctx, s); err != nil || s.seen.Problem() != "" {
		return err
	}
	if err := k.saveNotifications(ctx, s); err != nil {
		return err
	}
	if advanced, err := k.advanceExtra(ctx, s); advanced || err != nil {
		return err
	}
	var verified []store.Resident
	for _, r := range s.plan.residents {
		switch {
		case r.Ready || r.StateVersion > s.applied, slices.ContainsFunc(r.Extra, func(e store.Extra) bool { return e.Stage != store.StageReady }):
		case slices.Contains(s.inUse, r.Database) && !k.external:
			if moved, err := k.renumber(ctx, s, r); moved || err != nil {
				return err
			}
		default:
			verified = append(verified, r)
		}
	}
	if len(verified) == 0 {
		return nil
	}
	k.Hook.Reach(StepVerified)
	if err := k.write(ctx, func(tx store.Tx) error {
		for _, r := range verified {
			if err := tx.MarkReady(ctx, k.lease, r); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	k.Hook.Reach(StepReady)
	return k.load(ctx)
}

func (k *keeper) report(ctx context.Context, s *status) error {
	c := &k.cluster
	ready := c.Ready || !c.Stale && s.seen.Problem() == ""
	// The snapshot's headroom follows from the primaries and their memory.
	resized := s.seen.Primaries() != c.Observed.Primaries() || s.seen.NodeMemory != c.Observed.NodeMemory
	if ready != c.Ready || resized || !slices.Equal(s.seen.Addrs(), c.Observed.Addrs()) {
		if err := k.write(ctx, func(tx store.Tx) error { return tx.Publish(ctx, k.lease, s.seen, ready) }); err != nil {
			return err
		}
		c.Observed, c.Ready = s.seen, ready
	}
	const useIntervals = 5 // between reports that bring only the nodes' use
	applied := s.applied
	if s.unnotified { // A request that waits for this version expects to hear the next write's events.
		applied = c.AppliedVersion
	}
	if applied != c.AppliedVersion || !reflect.DeepEqual(s.seen.WithoutUse(), c.Observed.WithoutUse()) || time.Since(k.reported) > useIntervals*k.Interval {
		if err := k.Store.Report(ctx, k.lease, s.seen, applied); err != nil {
			return err
		}
		c.Observed, c.AppliedVersion, k.reported = s.seen, applied, time.Now()
	}
	return nil
}

// renumber moves a new tenant off a database that turned out to be in use.
func (k *keeper) renumber(ctx context.Context, s *status, r store.Resident) (moved bool, err error) {
	return k.replaceNumber(ctx, s, r.Database, func(tx store.Tx, free int) error { return tx.Renumber(ctx, k.lease, r, free) })
}

// replaceNumber has take reserve a free database in place of one that is in use.
func (k *keeper) replaceNumber(ctx context.Context, s *status, used int, take func(tx store.Tx, free int) error) (moved bool, err error) {
	numbers := placement.Cluster{Databases: s.seen.Databases, Assigned: s.plan.databases(), Foreign: s.inUse}
	if _, ok := numbers.FreeDatabase(); !ok {
		return false, nil // the request times out, unless one is freed
	}
	if err := k.write(ctx, func(tx store.Tx) error {
		loads, err := tx.Loads(ctx)
		if err != nil {
			return err
		}
		numbers.Assigned, numbers.Extra = loads[k.lease.ClusterID].Databases, loads[k.lease.ClusterID].Extra
		if number, ok := numbers.FreeDatabase(); ok {
			return take(tx, number)
		}
		return nil
	}); err != nil {
		return false, err
	}
	k.log.Warn("a database that no tenant has is in use; leaving it alone", "database", used)
	return true, k.load(ctx)
}

// write changes the registry, provided that the term is not over.
func (k *keeper) write(ctx context.Context, change func(store.Tx) error) error {
	_, err := k.Store.Write(ctx, func(tx store.Tx) error {
		if err := tx.CheckLease(ctx, k.lease); err != nil {
			return err
		}
		return change(tx)
	})
	return err
}
