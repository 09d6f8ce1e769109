package migration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/migrate"
)

// awaitLoss returns once the migration has stopped copying because of an event.
func (n *tenant) awaitLoss(event string) {
	n.t.Helper()
	n.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, "may have lost keys") && strings.Contains(m.Progress.Problem, event)
	})
}

func (c copyOn) wantKeys(t *testing.T, count int64) {
	t.Helper()
	if got := c.keys(t); got != count {
		t.Fatalf("the copy on %s has %d keys, want %d", c.cluster.Name, got, count)
	}
}

func TestAFlushDoesNotReachTheKeysThatWereWaitingToBeCopied(t *testing.T) {
	t.Parallel()
	const keys = 20_000
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	n.fill(keys)
	n.move("solo-2")
	source, target := n.sides()
	run(t, signInDirectly(t, source.cluster, source.database), keys+1, func(i int) []string {
		if i == keys {
			return words("FLUSHDB")
		}
		return []string{"SET", key(i), "changed"}
	})
	n.awaitLoss("was flushed")
	target.wantKeys(t, keys)
}

func TestALossIsNoticedAfterTheFact(t *testing.T) {
	t.Parallel()
	for event, lose := range map[string]func(t *testing.T, n *tenant, node, empty *devstack.Node){
		"was flushed": func(t *testing.T, n *tenant, node, _ *devstack.Node) {
			devtest.Check(t, node.Do(t.Context(), "FLUSHALL").Error())
			n.fill(100) // A cache fills again, but its queue does not.
		},
		"has been a replica": func(t *testing.T, _ *tenant, node, empty *devstack.Node) {
			host, port, err := net.SplitHostPort(empty.Addr)
			devtest.Check(t, err)
			devtest.Check(t, node.Do(t.Context(), "REPLICAOF", host, port).Error())
			devtest.Eventually(t, func() error {
				if info, err := node.Do(t.Context(), "INFO", "replication").ToString(); !strings.Contains(info, "master_link_status:up") {
					return fmt.Errorf("the node says %q: %w", info, err)
				}
				return nil
			})
			devtest.Check(t, node.Do(t.Context(), "REPLICAOF", "NO", "ONE").Error())
		},
	} {
		t.Run(event, func(t *testing.T) {
			t.Parallel()
			stack := platform(t, "solo-1", "solo-2", "solo-3")
			n := newTenant(t, stack, "solo-1")
			n.fill(100)
			pushJobs(t, n.signIn(0))
			n.move("solo-2")
			source, target := n.sides()
			node, empty := source.cluster.Primaries()[0], stack.Cluster("solo-3")
			devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "masteruser", empty.Admin.Name, "masterauth", empty.Admin.Password).Error())
			devtest.Check(t, stack.Tenantd.Kill())
			lose(t, n, node, empty.Primaries()[0])
			devtest.Check(t, stack.Tenantd.Restart(t.Context()))
			n.refused("cancel", event)
			n.awaitLoss(event)
			target.wantKeys(t, 101)
		})
	}
}

func TestTakingANodeOutByMovingItsSlotsIsNoLoss(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "solo")
	alpha, n := stack.Cluster("alpha"), newTenant(t, stack, "alpha")
	n.fill(200)
	n.move("solo")
	first, second := alpha.Primaries()[0], alpha.Primaries()[1]
	added, err := alpha.AddPrimary(t.Context())
	devtest.Check(t, err)
	left := 200
	for _, move := range []struct {
		slots    engine.SlotRange
		from, to *devstack.Node
		deleted  int
	}{
		{engine.SlotRange{First: 0, Last: keyhash.Slots/2 - 1}, first, added, 0},
		{engine.SlotRange{First: keyhash.Slots / 2, Last: keyhash.Slots - 1}, second, added, 100},
	} {
		n.await("ready")
		// tenantd sees only the end, by when the tenant has also deleted keys.
		devtest.Check(t, stack.Tenantd.Kill())
		run(t, n.signIn(0), move.deleted, func(i int) []string { return []string{"DEL", key(left - 1 - i)} })
		left -= move.deleted
		devtest.Check(t, move.from.Do(t.Context(), "CONFIG", "SET", "cluster-allow-replica-migration", "no").Error())
		devtest.Check(t, alpha.MigrateSlots(t.Context(), move.slots, move.from, move.to))
		devtest.Check(t, stack.Tenantd.Restart(t.Context()))
		devtest.Eventually(t, func() error {
			_, err := n.api.SwitchMigration(t.Context(), n.id, api.Step{})
			return err
		})
		n.wantFilled(left)
		n.step("rollback")
	}
}

func TestASentinelFailoverIsNoLoss(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: append(clusters("solo-2"),
		devstack.ClusterOptions{Name: "solo-1", Kind: snapshot.KindStandalone, Replicas: 1, Sentinel: true})})
	cluster, n := stack.Cluster("solo-1"), newTenant(t, stack, "solo-1")
	n.fill(100)
	n.move("solo-2")
	primary := cluster.Primaries()[0]
	devtest.Eventually(t, func() error { return sameSize(t, primary, cluster.Replicas(primary)[0]) })
	devtest.Check(t, primary.Kill())
	n.refused("cancel", "does not serve")
	_, err := cluster.AwaitFailover(t.Context(), primary)
	devtest.Check(t, err)
	devtest.Eventually(t, func() error {
		_, err := n.api.SwitchMigration(t.Context(), n.id, api.Step{})
		return err
	})
	n.step("decommission")
	n.wantFilled(100)
}

func TestTheCopiesOnAClusterThatTheTenantKeepsSurviveTheLossOfTheOther(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta")
	beta := stack.Cluster("beta")
	growing, shrinking := newTenant(t, stack, "alpha"), newTenant(t, stack, "alpha", "beta")
	growing.fill(stagedKeys)
	shrinking.fill(stagedKeys)
	growing.move("alpha", "beta")
	growing.step("switch")
	shrinking.move("alpha")
	devtest.Check(t, beta.Primaries()[0].RestartEmpty(t.Context()))
	devtest.Check(t, beta.AwaitAgreement(t.Context()))

	growing.awaitLoss("has restarted")
	growing.refused("decommission", "may be the only one")
	growing.stepAcceptingLoss("rollback", "ready")
	growing.await("ready")
	growing.step("cancel")

	shrinking.awaitLoss("has restarted")
	shrinking.refused("cancel", "may be the only one")
	shrinking.stepAcceptingLoss("switch", "switched")
	shrinking.step("decommission")
	for _, n := range []*tenant{growing, shrinking} {
		n.wantOn(snapshot.ModeSharded, "alpha")
		n.wantFilled(stagedKeys)
	}
}

func TestAMirrorSurvivesTheLossOfTheSideThatServes(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "solo-1", "solo-2"), "solo-1")
	n.start(api.NewMigration{To: words("solo-2"), Strategy: "ttl", MigrationPatch: unhindered()})
	n.await("ready")
	run(t, n.signIn(0), 100, func(i int) []string { return []string{"SET", key(i), key(i), "EX", "1000"} })
	source, target := n.sides()
	n.step("switch")
	devtest.Check(t, target.cluster.Primaries()[0].RestartEmpty(t.Context()))
	n.awaitLoss("has restarted")
	n.refused("decommission", "may be the only one")
	source.wantKeys(t, 100)
	n.stepAcceptingLoss("rollback", "ready")
	n.wantFilled(100)
}

func TestASecondRequestDoesNotTurnATakeOverIntoARefusal(t *testing.T) {
	t.Parallel()
	stack := startTrapped(t, "solo-1", "solo-2")
	s := stageMigration(t, stack.Stack, "ready", "solo-1", "solo-2")
	devtest.Check(t, s.source.cluster.Primaries()[0].Kill())
	stack.arm(t, migrate.StepFencing)
	first := make(chan error, 1)
	go func() {
		_, err := s.api.SwitchMigration(t.Context(), s.id, api.Step{AcceptLoss: true})
		first <- err
	}()
	_, _, release := stack.await(t)
	// It waits for the first, for as long as its client does.
	waitCtx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := s.api.SwitchMigration(waitCtx, s.id, api.Step{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the second request got %v", err)
	}
	release()
	devtest.Check(t, <-first)
	s.wantAudited("admin create succeeded", "admin switch succeeded", "admin tenant.move succeeded")
	s.until(func(m api.Migration) bool { return m.Phase == "switched" && m.AcceptedLoss != "" })
	s.wantFilled(stagedKeys)
}

func TestATakeOverThatLosesItsTenantdKeepsTheCopy(t *testing.T) {
	t.Parallel()
	stack := startTrapped(t, "solo-1", "solo-2")
	s := stageMigration(t, stack.Stack, "switched", "solo-1", "solo-2")
	devtest.Check(t, s.target.cluster.Primaries()[0].RestartEmpty(t.Context()))
	s.awaitLoss("has restarted")
	stack.arm(t, migrate.StepFencing)
	asked := make(chan struct{})
	go func() {
		defer close(asked)
		_, _ = stack.API.RollBackMigration(t.Context(), s.id, api.Step{AcceptLoss: true}) // Its tenantd may be the one that dies.
	}()
	victim, other, _ := stack.await(t)
	devtest.Check(t, victim.Kill())
	<-asked
	s.api = other
	s.until(func(m api.Migration) bool { return strings.Contains(m.Refusal, "it gave up") })
	s.refused("decommission", "may be the only one")
	s.source.wantKeys(t, stagedKeys)
	s.stepAcceptingLoss("rollback", "ready")
	s.wantFilled(stagedKeys)
}
