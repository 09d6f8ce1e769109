package upgrades

import (
	"errors"
	"fmt"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// The server has no mark left, since it was handed back as it had been.
func TestBackupFromBeforeAnImportEndedLeavesTheReleasedServerAlone(t *testing.T) {
	t.Parallel()
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	ctx, legacy := t.Context(), devtest.Cluster(t, standalone("legacy", 0))
	devtest.RegisterExternal(t, p.Stack, legacy)
	server := legacy.Primaries()[0]
	devtest.Check(t, server.Do(ctx, "SET", "owner", "cart").Error())
	cart := devtest.Tenant(t, p.Stack, api.NewTenant{Name: "cart", Mode: snapshot.ModeSingle, Clusters: []string{"legacy"}, Policy: api.PolicyPatch{TimeoutMS: new(int64(20_000))}})
	id := p.migrate("cart", "solo")
	p.step(id, "switch")
	p.awaitSync(id)
	backup := p.backUp()

	p.step(id, "decommission")
	devtest.Eventually(t, func() error { return p.API.DeleteCluster(ctx, "legacy") })
	devtest.Check(t, server.Do(ctx, "MSET", "owner", "somebody else", "new", "theirs").Error())
	devtest.Check(t, p.Tenantd.Stop())
	p.promote(backup)
	devtest.Check(t, p.Tenantd.Restart(ctx))

	devtest.Eventually(t, func() error {
		if !p.health("solo").StaleRegistry {
			return errors.New("the side that stayed does not show that the migration ended")
		}
		return nil
	})
	mentions(t, p.cli("clusters", "recover", "solo", "--apply"), "cart kept")
	devtest.Eventually(t, func() error {
		if m := p.migration(id); m.Phase != "done" || m.Cleaning {
			return fmt.Errorf("the migration is at %+v", m)
		}
		return nil
	})
	p.awaitReply(cart.Credential, `"cart"`, "GET", "owner")
	if values, err := server.Do(ctx, "MGET", "owner", "new").AsStrSlice(); err != nil || fmt.Sprint(values) != "[somebody else theirs]" {
		t.Errorf("the server holds %q: %v", values, err)
	}
}
