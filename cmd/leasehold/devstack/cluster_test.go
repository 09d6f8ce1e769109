package devstack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// gives checks a reply's text, or the start of its error.
func gives(result valkey.ValkeyResult, want string) error {
	got, err := result.ToString()
	if err != nil && strings.HasPrefix(err.Error(), want) || err == nil && got == want {
		return nil
	}
	return fmt.Errorf("got %q and error %w, want %q", got, err, want)
}

func TestSlotsMoveWithTheKeysOfEveryDatabase(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster := devtest.Cluster(t, devstack.ClusterOptions{Primaries: 2, Replicas: 1, TLS: devtest.Certificates(t)})
	slot := keyhash.Slot([]byte("tag"))
	first, err := cluster.Owner(ctx, slot)
	devtest.Check(t, err)
	for _, database := range []int{0, 7} {
		devtest.Check(t, gives(first.DoIn(ctx, database, "MSET", "{tag}a", "1", "{tag}b", "2"), "OK"))
	}
	added, err := cluster.AddPrimary(ctx)
	devtest.Check(t, err)
	heldBy := func(node *devstack.Node) {
		t.Helper()
		if owner, err := cluster.Owner(ctx, slot); err != nil || owner != node {
			t.Fatalf("the slot is not on %s (error %v)", node.Name(), err)
		}
		devtest.Check(t, gives(node.DoIn(ctx, 0, "GET", "{tag}a"), "1"))
		devtest.Check(t, gives(node.DoIn(ctx, 7, "GET", "{tag}b"), "2"))
	}

	move, err := cluster.BeginMove(ctx, slot, first, added)
	devtest.Check(t, err)
	devtest.Check(t, move.MoveKeys(ctx, 7, "{tag}a"))
	devtest.Check(t, gives(first.DoIn(ctx, 7, "GET", "{tag}a"), "ASK"))
	devtest.Check(t, gives(first.DoIn(ctx, 7, "GET", "{tag}b"), "2"))
	devtest.Check(t, move.Finish(ctx))
	devtest.Check(t, cluster.AwaitAgreement(ctx))
	heldBy(added)

	devtest.Check(t, cluster.MigrateSlots(ctx, engine.SlotRange{First: slot, Last: slot}, added, first))
	heldBy(first)
	devtest.Check(t, cluster.MoveSlots(ctx, engine.SlotRange{First: slot - 5, Last: slot + 5}, first, added))
	heldBy(added)
}

func TestStandaloneReplicatesAndLocksTheDefaultUser(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, Replicas: 1})
	primary := cluster.Primaries()[0]
	devtest.Check(t, gives(primary.DoIn(ctx, 1023, "SET", "k", "v"), "OK"))
	devtest.Eventually(t, func() error { return gives(cluster.Replicas(primary)[0].DoIn(ctx, 1023, "GET", "k"), "v") })

	if _, err := (engine.Access{}).Dial(primary.Addr); err == nil || !strings.Contains(err.Error(), "NOAUTH") {
		t.Errorf("connecting with no password: got %v, want NOAUTH", err)
	}
}

func TestSettingsOverrideThoseOfASharedNode(t *testing.T) {
	t.Parallel()
	node := devtest.Cluster(t, devstack.ClusterOptions{
		Kind: snapshot.KindStandalone, MaxMemory: 1 << 24,
		Settings: devstack.Settings{"maxmemory-policy": "allkeys-lru", "aclfile": ""},
	}).Primaries()[0]
	got, err := node.Do(t.Context(), "CONFIG", "GET", "maxmemory", "maxmemory-policy", "aclfile").AsStrMap()
	devtest.Check(t, err)
	if got["maxmemory"] != "16777216" || got["maxmemory-policy"] != "allkeys-lru" || got["aclfile"] != "" {
		t.Errorf("settings are %v", got)
	}
}

func TestABadSettingIsNamed(t *testing.T) {
	t.Parallel()
	_, err := devtest.Host(t).StartCluster(t.Context(), devstack.ClusterOptions{Settings: devstack.Settings{"no-such": "1"}})
	if err == nil || !strings.Contains(err.Error(), "no-such") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnEmptyRestartLosesUsers(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	node := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone}).Primaries()[0]
	devtest.Check(t, gives(node.Do(ctx, "ACL", "SETUSER", "guest"), "OK"))
	devtest.Check(t, gives(node.Do(ctx, "ACL", "SAVE"), "OK"))

	devtest.Check(t, node.Kill())
	if node.Running() || node.Do(ctx, "PING").Error() == nil {
		t.Fatal("a killed node still runs")
	}
	devtest.Check(t, node.Restart(ctx))
	devtest.Check(t, node.Do(ctx, "ACL", "GETUSER", "guest").Error())

	devtest.Check(t, node.RestartEmpty(ctx))
	if err := node.Do(ctx, "ACL", "GETUSER", "guest").Error(); !valkey.IsValkeyNil(err) {
		t.Errorf("after an empty restart: got %v, want no such user", err)
	}
}
