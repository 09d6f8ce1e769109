package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// world is what faults act on. Each draws the same random numbers whatever it
// finds, so a seed fixes them all.
type world struct {
	t       *testing.T
	stack   *devstack.Stack
	tenants []string
	random  *rand.Rand
}

// faults returns one of each kind. Latency goes on under the faults that follow
// it, and the others are over when they return.
func (w *world) faults() []func() {
	return []func(){w.kill, w.stopAndFailOver, w.stall, w.cut, w.delay, w.reshard, w.loseTenantd}
}

func (w *world) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(w.random.Int64N(int64(most-least)))).Round(time.Millisecond)
}

// busy returns a slot that has traffic, and its primary in a cluster.
func (w *world) busy(cluster string) (slot int, node *devstack.Node) {
	slot = keyhash.Slot([]byte(tag(w.random.IntN(tagsPerTenant))))
	node, err := w.stack.Cluster(cluster).Owner(w.t.Context(), slot)
	devtest.Check(w.t, err)
	return slot, node
}

// heal waits until the cluster could fail over again.
func (w *world) heal(cluster *devstack.Cluster) {
	ctx := w.t.Context()
	devtest.Check(w.t, cluster.AwaitAgreement(ctx))
	for _, node := range cluster.Nodes() {
		devtest.Eventually(w.t, func() error {
			role, err := node.Do(ctx, "ROLE").ToArray()
			if err != nil || len(role) < 4 { // a primary's has three fields
				return err
			}
			if state, _ := role[3].ToString(); state != "connected" {
				return fmt.Errorf("the replica %s is in state %q", node.Name(), state)
			}
			return nil
		})
	}
}

func (w *world) kill() {
	_, node := w.busy("failing")
	lasts := w.between(time.Second, 6*time.Second)
	w.t.Logf("kill %s for %s", node.Name(), lasts)
	devtest.Check(w.t, node.Kill())
	time.Sleep(lasts)
	devtest.Check(w.t, node.Restart(w.t.Context()))
	w.heal(w.stack.Cluster("failing"))
}

func (w *world) pause(process *devstack.Process, lasts time.Duration) {
	w.t.Logf("stop %s for %s", process.Name(), lasts)
	devtest.Check(w.t, process.Pause())
	time.Sleep(lasts)
	devtest.Check(w.t, process.Resume())
}

func (w *world) stopAndFailOver() {
	_, node := w.busy("failing")
	w.pause(node.Process, w.between(5*time.Second, 7*time.Second))
	w.heal(w.stack.Cluster("failing"))
}

// steady returns a node that never fails over.
func (w *world) steady() *devstack.Node {
	if _, node := w.busy("moving"); w.random.IntN(3) > 0 {
		return node
	}
	return w.stack.Cluster("solo").Primaries()[0]
}

func (w *world) stall() { w.pause(w.steady().Process, w.between(200*time.Millisecond, 3*time.Second)) }

func (w *world) cut() {
	node := w.steady()
	w.t.Logf("cut the connections of %s", node.Name())
	for range 10 {
		devtest.Check(w.t, node.Do(w.t.Context(), "CLIENT", "KILL", "TYPE", "normal").Error())
		time.Sleep(w.between(5*time.Millisecond, 100*time.Millisecond))
	}
}

func (w *world) delay() {
	tenant, latency := w.tenants[w.random.IntN(len(w.tenants))], w.between(10*time.Millisecond, 2500*time.Millisecond)
	w.t.Logf("delay some commands of the tenant %s by %s", tenant, latency)
	_, err := w.stack.API.CreateFault(w.t.Context(), api.NewFault{
		Kind: snapshot.FaultLatency, FaultScope: api.FaultScope{Tenant: tenant}, LatencyMS: latency.Milliseconds(), Percent: new(float64(10)), DurationSeconds: 3,
	})
	devtest.Check(w.t, err)
}

func (w *world) reshard() {
	cluster := w.stack.Cluster("moving")
	for _, move := range []func(slots engine.SlotRange, from, to *devstack.Node) error{
		func(slots engine.SlotRange, from, to *devstack.Node) error {
			return cluster.MoveSlots(w.t.Context(), slots, from, to)
		},
		func(slots engine.SlotRange, from, to *devstack.Node) error {
			return cluster.MigrateSlots(w.t.Context(), slots, from, to)
		},
	} {
		slot, from := w.busy("moving")
		others := slices.DeleteFunc(cluster.Primaries(), func(node *devstack.Node) bool { return node == from })
		to := others[w.random.IntN(len(others))]
		w.t.Logf("move slot %d from %s to %s", slot, from.Name(), to.Name())
		devtest.Check(w.t, move(engine.SlotRange{First: slot, Last: slot}, from, to))
	}
}

func (w *world) loseTenantd() {
	w.t.Log("kill tenantd")
	devtest.Check(w.t, w.stack.Tenantd.Kill())
	w.stall()
	devtest.Check(w.t, w.stack.Tenantd.Restart(w.t.Context()))
}
