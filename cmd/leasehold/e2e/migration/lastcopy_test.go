package migration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

var seed = flag.Uint64("seed", 1, "chooses the order of the faults and of the steps, and the nodes that fail")

// copyOn is a tenant's database on one cluster.
type copyOn struct {
	cluster  *devstack.Cluster
	database int
}

// sides returns the source and the target of a migration that has not been switched.
func (n *tenant) sides() (source, target copyOn) {
	n.t.Helper()
	var p probe.Tenant
	devtest.Eventually(n.t, func() error {
		if p = n.placed(); p.Placement.Follower == nil {
			return fmt.Errorf("tenant %s has no follower yet", n.Name)
		}
		return nil
	})
	on := func(db snapshot.Database) copyOn { return copyOn{n.stack.Cluster(db.Cluster), db.Number} }
	return on(p.Placement.Databases[0]), on(p.Placement.Follower.Databases[0])
}

// keys counts those that the running primaries hold. A node that is starting has none.
func (c copyOn) keys(t *testing.T) (total int64) {
	for _, node := range c.cluster.Primaries() {
		if node.Running() {
			count, _ := node.DoIn(t.Context(), c.database, "DBSIZE").AsInt64()
			total += count
		}
	}
	return total
}

// stage is a migration that has been brought to a phase, to meet a fault there.
type stage struct {
	*tenant
	phase          string
	source, target copyOn
}

const stagedKeys = 300

func stageMigration(t *testing.T, stack *devstack.Stack, phase, from, to string) *stage {
	s := beginStage(t, stack, phase, from, to)
	s.reachPhase()
	return s
}

func beginStage(t *testing.T, stack *devstack.Stack, phase, from, to string) *stage {
	s := &stage{tenant: createTenant(t, stack, api.NewTenant{Clusters: words(from), Quota: api.QuotaPatch{MemoryBytes: new(int64(4 * mib))}}), phase: phase}
	s.fill(stagedKeys)
	settings := unhindered()
	if phase == "dual_write" {
		settings.KeysPerSecond = new(int64(1))
	}
	s.start(api.NewMigration{To: words(to), MigrationPatch: settings})
	return s
}

func (s *stage) reachPhase() {
	s.source, s.target = s.sides()
	if s.phase == "dual_write" {
		s.until(func(m api.Migration) bool { return m.Progress.KeysCopied > 0 })
		return
	}
	if s.await("ready"); s.phase != "ready" {
		s.step("switch")
	}
	s.until(func(m api.Migration) bool { return m.Progress.SyncedAt != nil })
}

func TestNoStepDestroysTheLastCopyWhicheverSideFailsInWhicheverPhase(t *testing.T) {
	t.Parallel()
	t.Logf("repeat with -args --seed %d", *seed)
	for stream, pair := range [][]string{words("solo-1 solo-2"), words("alpha beta")} {
		t.Run(pair[0], func(t *testing.T) {
			t.Parallel()
			stack, random := platform(t, pair...), rand.New(rand.NewPCG(*seed, uint64(stream)))
			faults := words("kill restart flush")
			for _, i := range random.Perm(len(faults)) {
				// Migrations go both ways, so the cluster that fails is the source of some and the target of others.
				var stages []*stage
				for _, phase := range words("dual_write ready switched soaking") {
					stages = append(stages, beginStage(t, stack, phase, pair[0], pair[1]), beginStage(t, stack, phase, pair[1], pair[0]))
				}
				for _, s := range stages {
					s.reachPhase()
				}
				failed := stack.Cluster(pair[random.IntN(2)])
				meetFault(t, stages, faults[i], failed, failed.Primaries()[random.IntN(len(failed.Primaries()))], random)
			}
		})
	}
}

func meetFault(t *testing.T, stages []*stage, fault string, failed *devstack.Cluster, node *devstack.Node, random *rand.Rand) {
	// held is what the side that does not fail has of each tenant.
	held := map[*stage]int64{}
	for _, s := range stages {
		if held[s] = s.source.keys(t); s.source.cluster == failed {
			held[s] = s.target.keys(t)
		}
	}
	restart := func(start func(context.Context) error) {
		if devtest.Check(t, start(t.Context())); failed.Kind == snapshot.KindCluster {
			devtest.Check(t, failed.AwaitAgreement(t.Context()))
		}
	}
	switch fault {
	case "kill":
		devtest.Check(t, node.Kill())
	case "restart":
		restart(node.RestartEmpty)
	case "flush":
		devtest.Check(t, node.Do(t.Context(), "FLUSHALL").Error())
	}
	// A step that wipes a dead side waits for it, so all go at once.
	var all sync.WaitGroup
	for _, s := range stages {
		steps, goBack := words("switch rollback decommission cancel"), random.IntN(2) == 0
		random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
		leader, follower := s.source, s.target
		if s.phase == "switched" || s.phase == "soaking" {
			leader, follower = follower, leader
		}
		name := fmt.Sprintf("%s %s, from %s in %s, then %s", fault, node.Name(), s.source.cluster.Name, s.phase, strings.Join(steps, ","))
		all.Go(func() {
			t.Run(name, func(t *testing.T) {
				s.t = t
				settings := unhindered()
				settings.SoakSeconds = new(int64(0))
				if s.phase == "soaking" {
					settings.Auto = new(true)
				}
				s.update(settings)
				if leader.cluster == failed {
					s.loseTheLeader(steps, follower, held[s], goBack)
				} else {
					s.loseTheFollower(steps)
				}
			})
		})
	}
	if all.Wait(); fault == "kill" {
		restart(node.Restart)
	}
	for _, s := range stages {
		_, err := s.api.DeleteTenant(t.Context(), s.Name)
		devtest.Check(t, err)
	}
}

// loseTheFollower tries every step. Whichever are taken, the tenant must keep all its keys.
func (s *stage) loseTheFollower(steps []string) {
	for _, step := range steps {
		if _, err := s.try(step); err != nil {
			wantRefusal(s.t, err, http.StatusConflict)
		}
		s.wantFilled(stagedKeys)
	}
}

// loseTheLeader tries every step. None may touch the other copy, until the admin accepts a loss.
func (s *stage) loseTheLeader(steps []string, survivor copyOn, held int64, goBack bool) {
	t := s.t
	back, end, ended, arrived := "switch", "cancel", api.PhaseCancelled, api.PhaseSwitched
	if survivor == s.source {
		back, end, ended, arrived = "rollback", "decommission", api.PhaseDone, api.PhaseReady
	}
	missing := "may lack any write after"
	if s.phase == "dual_write" {
		missing = "any key may be missing"
	}
	s.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, back+" "+s.id+" --accept-loss")
	})
	for _, step := range steps {
		switch step {
		case back, end:
			s.refused(step, missing, "accept_loss")
		case "switch": // It has been taken, so this is a repeat.
			_, err := s.try(step)
			devtest.Check(t, err)
		default:
			s.refused(step, "in phase")
		}
		if now := survivor.keys(t); now < held {
			t.Fatalf("after %s the surviving copy has %d of its %d keys", step, now, held)
		}
	}
	if !goBack && s.phase == "dual_write" {
		if m := s.stepAcceptingLoss(end, ended); !strings.Contains(m.AcceptedLoss, "may be the only one") {
			t.Fatalf("the admin was told %q", m.AcceptedLoss)
		}
		return
	}
	if m := s.stepAcceptingLoss(back, arrived); !strings.Contains(m.AcceptedLoss, missing) {
		t.Fatalf("the admin was told %q", m.AcceptedLoss)
	}
	s.wantOn(s.Mode, survivor.cluster.Name)
	if s.phase == "dual_write" {
		if got := s.signIn(0).Do("DBSIZE").String(); got != fmt.Sprint(":", survivor.keys(t)) || survivor.keys(t) < held {
			t.Fatalf("the tenant has %s keys, and its copy had %d", got, held)
		}
		return
	}
	s.loseTheFollower(slices.DeleteFunc(steps, func(step string) bool { return step == back }))
}

func TestWritesAfterAFlushDoNotReplaceTheOtherCopy(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	c := n.signIn(0)
	run(t, c, 100, func(i int) []string { return []string{"RPUSH", "jobs", key(i)} })
	n.fill(10)
	n.move("solo-2")
	n.step("switch")
	leader, follower := n.placed().Holder(t, "jobs"), n.follower("jobs")

	// Neither a flush of another database nor the tenant's own is a loss.
	devtest.Check(t, leader.Node.DoIn(t.Context(), 900, "FLUSHDB").Error())
	n.step("rollback")
	n.step("switch")
	c.Want("+OK", "FLUSHDB")
	n.step("rollback")
	c.Want(":0", "DBSIZE")
	run(t, c, 100, func(i int) []string { return []string{"RPUSH", "jobs", key(i)} })
	n.fill(10)
	n.step("switch")

	direct := signInDirectly(t, n.stack.Cluster("solo-2"), leader.Number)
	_, err := succeed(direct, words("FLUSHDB"), words("RPUSH jobs late"))
	devtest.Check(t, err)
	n.until(func(m api.Migration) bool { return strings.Contains(m.Progress.Problem, "was flushed") })
	wantNotifications(t, n.stack.Cluster("solo-2"), "")
	n.fill(10) // A cache that has filled again is no more whole than before.
	devtest.Check(t, n.stack.Tenantd.Restart(t.Context()))
	n.refused("decommission", "was flushed")
	if jobs, err := n.direct(follower, "LLEN", "jobs").AsInt64(); err != nil || jobs != 100 {
		t.Fatalf("the other copy has %d jobs: %v", jobs, err)
	}
	n.stepAcceptingLoss("rollback", "ready")
	c.Want(":100", "LLEN", "jobs")

	// The migration can then be finished after all.
	n.await("ready")
	n.step("switch")
	n.step("decommission")
	c.Want(":100", "LLEN", "jobs")
}

func TestACopyThatTookOverIncompleteDoesNotReplaceOneThatComesBack(t *testing.T) {
	t.Parallel()
	s := stageMigration(t, platform(t, "solo-1", "solo-2"), "dual_write", "solo-1", "solo-2")
	node := s.source.cluster.Primaries()[0]
	devtest.Check(t, node.Pause())
	s.stepAcceptingLoss("switch", "switched")
	devtest.Check(t, node.Resume())
	s.update(unhindered())
	s.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, "before it had a complete copy")
	})
	s.refused("decommission", "may be the only one")
	s.stepAcceptingLoss("rollback", "ready")
	s.wantFilled(stagedKeys)
}

func TestAMigrationToOrFromADeadClusterIsRefused(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "solo")
	sharded, single := newTenant(t, stack, "alpha"), newTenant(t, stack, "solo")
	devtest.Check(t, stack.Cluster("alpha").Primaries()[1].Kill())
	for _, move := range []api.NewMigration{{Tenant: sharded.Name, To: words("solo")}, {Tenant: single.Name, To: words("alpha")}} {
		_, err := stack.API.CreateMigration(t.Context(), move)
		wantRefusal(t, err, http.StatusConflict, "cluster alpha does not serve")
		err = stack.API.Do(t.Context(), http.MethodPost, "/v1/rebalance", struct {
			Moves []api.NewMigration `json:"moves"`
		}{[]api.NewMigration{move}}, nil)
		wantRefusal(t, err, http.StatusConflict, "cluster alpha does not serve")
	}
	plan := func(query string) error {
		return stack.API.Do(t.Context(), http.MethodGet, "/v1/rebalance?"+query, nil, nil)
	}
	devtest.Eventually(t, func() error {
		if plan("drain=alpha") == nil {
			return errors.New("the drain of a dead cluster is planned")
		}
		return nil
	})
	devtest.Eventually(t, func() error {
		if notes := planFor(t, stack, api.Goal{}).Notes; len(notes) != 1 || !strings.Contains(notes[0], "cluster alpha does not serve") {
			return fmt.Errorf("the plan's notes are %q", notes)
		}
		return nil
	})
	for _, goal := range []string{"drain=alpha", "tenant=" + sharded.Name + "&memory_bytes=100000000"} {
		wantRefusal(t, plan(goal), http.StatusConflict, sharded.Name, "cluster alpha does not serve", "clusters update alpha --addrs")
	}
}

func TestATenantLeavesAClusterThatIsGoneOnceThatHasNewNodes(t *testing.T) {
	t.Parallel()
	stack := platform(t, "solo-1", "solo-2")
	n := newTenant(t, stack, "solo-1")
	devtest.Check(t, stack.Cluster("solo-1").Primaries()[0].Kill())
	_, err := n.api.CreateMigration(t.Context(), api.NewMigration{Tenant: n.Name, To: words("solo-2")})
	wantRefusal(t, err, http.StatusConflict, "clusters update solo-1 --addrs")

	fresh := devtest.Cluster(t, clusters("solo-new")[0])
	patch := api.ClusterPatch{Addrs: fresh.Addrs(), Password: &fresh.Admin.Password}
	_, err = n.api.UpdateCluster(t.Context(), "solo-1", patch)
	devtest.Check(t, err)
	n.move("solo-2")
	n.step("switch")
	n.step("decommission")
	n.fill(10)
	n.wantOn(snapshot.ModeSingle, "solo-2")
}

func TestADestinationThatDiesBeforeItIsPreparedIsNamed(t *testing.T) {
	t.Parallel()
	stack := platform(t, "solo-1", "solo-2")
	n, node := newTenant(t, stack, "solo-1"), stack.Cluster("solo-2").Primaries()[0]
	// The node still serves, but tenantd can make no user on it.
	users, err := node.Do(t.Context(), "ACL", "USERS").AsStrSlice()
	devtest.Check(t, err)
	admin := stack.Cluster("solo-2").Admin.Name
	for _, user := range append(slices.DeleteFunc(users, func(user string) bool { return user == admin }), admin) {
		devtest.Check(t, node.Do(t.Context(), "ACL", "SETUSER", user, "-acl|setuser").Error())
	}
	n.start(api.NewMigration{To: words("solo-2")})
	n.until(func(m api.Migration) bool { return strings.Contains(m.Progress.Problem, "not ready yet") })
	devtest.Check(t, node.Kill())
	n.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, "does not serve (cluster solo-2") && strings.Contains(m.Progress.Problem, "cancel "+n.id)
	})
}

func TestAMigrationThatIsLeftWaitingPausesAndCanStillChangeSides(t *testing.T) {
	t.Parallel()
	stack := platform(t, "solo-1", "solo-2")
	n := newTenant(t, stack, "solo-1")
	n.fill(100)
	n.move("solo-2")
	c := n.signIn(0)
	for i, step := range words("switch rollback") {
		n.update(api.MigrationPatch{IdleLimitSeconds: new(int64(1))})
		n.until(func(m api.Migration) bool { return m.Paused && !m.Progress.InSync })
		for _, cluster := range stack.Clusters {
			wantNotifications(t, cluster, "")
		}
		var checkup struct{ Items []struct{ Detail string } }
		devtest.Check(t, n.api.Do(t.Context(), http.MethodGet, "/v1/checkup", nil, &checkup))
		if !strings.Contains(fmt.Sprint(checkup), "it is paused") {
			t.Errorf("the checkup says %v", checkup)
		}
		c.Want(":1", "DEL", key(99-i))
		c.Want(fmt.Sprint(":", i+1), "INCR", "while-paused")
		_, err := n.try(step)
		devtest.Check(t, err)
		n.wantOn(snapshot.ModeSingle, stack.Clusters[1-i].Name)
		c.Want(fmt.Sprintf(`"%d"`, i+1), "GET", "while-paused")
		c.Want(":0", "EXISTS", key(99-i))
	}
	n.wantFilled(98)
}
