package tenantd_test

import (
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
)

func TestAChangeOfKeyspaceEventsIsAnsweredOnlyOnceTheNodesSendThem(t *testing.T) {
	t.Parallel()
	slowToSave := func(step provision.Step) {
		if step == provision.StepSavingNotifications {
			time.Sleep(2 * interval)
		}
	}
	cluster := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{Hook: slowToSave}, cluster)
	d.create(single("cart"))
	_, err := d.UpdateTenant(t.Context(), "cart", api.TenantPatch{Policy: api.PolicyPatch{NotifyKeyspaceEvents: new("Eg")}})
	devtest.Check(t, err)
	settings, err := run(t, cluster.Nodes()[0], 0, "CONFIG", "GET", engine.NotificationsSetting).AsStrMap()
	if devtest.Check(t, err); !engine.Events(settings[engine.NotificationsSetting]).Has("Eg") {
		t.Errorf("the node has %q", settings)
	}
}
