package provision

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// burstRounds is how many changes of the registry in a row a reconciler follows before it is rate limited.
const burstRounds = 20

// reconciler makes one cluster's nodes match the registry, for one term of the cluster's lease.
type reconciler struct {
	// These are fixed. The first load sets admin, external and sentinels.
	*Provisioner
	lease     store.Lease
	log       *slog.Logger
	admin     engine.Access
	external  bool
	sentinels []*managedSentinel
	children  sync.WaitGroup

	// These carry wake-ups, sent with signal.
	newReading   chan struct{} // from a node or a Sentinel to run
	newStatus    chan struct{} // from run to the wiper
	wantReadings chan struct{} // from the wiper to run, which then has the nodes polled

	// These are shared with the goroutines of the nodes, the wiper and the runaway handler.
	plan      atomic.Pointer[plan]
	topology  atomic.Pointer[[]engine.Node]
	status    atomic.Pointer[status]
	nodeCount atomic.Int64
	// mayChangeNodes is true once checkRegistry has found no sign that the registry is stale.
	mayChangeNodes atomic.Bool

	// Only run uses these.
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

// run makes a round whenever the registry changes, a node has a new reading, or an interval has passed.
func (rc *reconciler) run(ctx context.Context) {
	defer rc.children.Wait()
	rc.children.Go(func() { rc.runWiper(ctx) })
	rc.children.Go(func() { rc.runRunawayHandler(ctx) })
	failures := failureLog{log: rc.log, message: "cannot bring the cluster in line with the registry"}
	ticker := time.NewTicker(rc.Interval)
	defer ticker.Stop()

	// The limiters make one round cover a burst of writes, or the readings of many nodes.
	loads, rounds := rate.NewLimiter(rate.Every(rc.Interval/5), burstRounds), rate.NewLimiter(rate.Every(rc.Interval/20), 2*burstRounds)
	var changed <-chan struct{}
	reload := true
	for {
		var err error
		time.Sleep(rounds.Reserve().Delay())
		if reload {
			time.Sleep(loads.Reserve().Delay())
			changed = rc.Store.Changed()
			err = rc.load(ctx)
			reload = err != nil
		}
		if rc.plan.Load() != nil {
			s := rc.buildStatus(ctx)
			if err == nil {
				err = rc.advance(ctx, s)
			}
		}
		failures.record(ctx, err)
		newReading := rc.newReading
		if err != nil {
			newReading = nil // Otherwise every reading would try Postgres again.
		}
		select {
		case <-newReading:
		case <-rc.wantReadings:
			rc.wakeNodes()
		case <-changed:
			reload = true
		case <-ticker.C:
			reload = true
			rc.requestTopology()
		case <-ctx.Done():
			return
		}
	}
}

// load makes a new plan if the registry has changed, and wakes the nodes if the change concerns them. The
// first load also starts the Sentinels' goroutines, which run until term ends.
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
		// A small cluster gets a new journal at once. In a large one, each node gets it at its next poll.
		if history.Journal != current.history.Journal && rc.nodeCount.Load() <= fullRateAuditNodes {
			rc.wakeNodes()
		}
		return nil
	}
	rc.plan.Store(rc.newPlan(version, mark, history, cluster, residents))
	rc.wakeNodes()
	return nil
}

// scaledInterval returns the time between two runs of a routine task on one node. That is so many intervals
// in a cluster of up to so many nodes, and proportionally more in a larger one. The task's total cost thus
// does not grow with the cluster.
func (rc *reconciler) scaledInterval(intervals, nodes int64) time.Duration {
	return time.Duration(intervals*max(rc.nodeCount.Load(), nodes)) * rc.Interval / time.Duration(nodes)
}

func (rc *reconciler) wakeNodes() {
	for _, n := range rc.nodes {
		signal(n.wake)
	}
}

// write changes the registry. It fails with store.ErrLeaseLost if the term is over.
func (rc *reconciler) write(ctx context.Context, change func(store.Tx) error) error {
	_, err := rc.Store.Write(ctx, func(tx store.Tx) error {
		if err := tx.CheckLease(ctx, rc.lease); err != nil {
			return err
		}
		return change(tx)
	})
	return err
}
