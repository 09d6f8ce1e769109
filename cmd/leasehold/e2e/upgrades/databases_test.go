package upgrades

import (
	"fmt"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestRecoveryGivesATenantTheDatabasesThatItFirstUsedAfterTheBackup(t *testing.T) {
	t.Parallel()
	for _, gatewaysSurvive := range []bool{true, false} {
		t.Run(fmt.Sprint("gateways survive: ", gatewaysSurvive), func(t *testing.T) {
			p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
			cart := p.inhabit("cart", "solo")
			p.inhabit("gone", "solo")
			backup := p.backUp()
			// The backup has the number of the new database as the other tenant's.
			p.vacate("gone", "solo")
			p.signIn(cart).Want(":1", "COPY", "owner", "copy", "DB", "7")
			p.awaitJournalOnNode()
			devtest.Check(t, p.Tenantd.Stop())
			if !gatewaysSurvive {
				p.loseGateways()
			}
			p.promote(backup)
			devtest.Check(t, p.Tenantd.Restart(t.Context()))
			p.awaitStale()

			mentions(t, p.cli("recover", "--apply"), "restore tenant/cart", "database 7")
			if !gatewaysSurvive {
				devtest.Check(t, p.Gateways[0].Restart(t.Context()))
			}
			p.cli("tenants", "resume", "gone")
			p.awaitReply(p.addCredential("gone"), ":0", "DBSIZE")
			_, err := p.API.DeleteTenant(t.Context(), "gone")
			devtest.Check(t, err)
			p.awaitReply(cart.Credential, `"cart"`, "EVAL", "redis.call('select', 7) return redis.call('get', 'copy')", "0")
			p.awaitUnclaimed("solo")
		})
	}
}
