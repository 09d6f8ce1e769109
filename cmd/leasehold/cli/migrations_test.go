package cli_test

import (
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestAdminMovesATenantStepByStep(t *testing.T) {
	sh, stack := admin(t), devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, api.NewTenant{Clusters: []string{"alpha"}})
	client := devtest.Client(t, stack.Gateways[0], tenant.Credential)
	devtest.Check(t, client.Do(t.Context(), client.B().Set().Key("k").Value("v").Build()).Error())

	sh.fails("migrations create "+tenant.Name+" --to nowhere", "no cluster named")
	sh.prints("migrations create "+tenant.Name+" --to solo-1 --pause-limit 15s --keys-per-second 0 --watch",
		"[....................] 0% 0/0 keys", "; dual_write", "phase ready\n", "to solo-1, in mode single\n", "keys per second unlimited\n",
		"progress [####################] 100% 1/1 keys", "parity passed at ")
	id := decode[api.Page[api.Migration]](sh, "migrations list --tenant "+tenant.Name).Items[0].ID
	sh.prints("migrations list", id+" "+tenant.Name+" ready copy alpha solo-1 100%\n")
	sh.fails("migrations rollback "+id, "cannot be rolled back in phase ready")
	sh.prints("migrations switch "+id, "phase switched\n", "last pause ")
	sh.prints("migrations rollback "+id, "phase ready\n")
	sh.fails("migrations update "+id, "nothing to change")
	sh.prints("migrations update "+id+" --auto --soak 0s --bytes-per-second 1MiB", "auto yes\n", "bytes per second 1.0MiB\n")
	sh.prints("migrations watch "+id, "phase done\n")
	sh.fails("migrations cancel "+id, "in phase done")
	sh.fails("migrations show none", "no migration with the id")

	sh.prints("rebalance drain solo-1", tenant.Name+" solo-1 solo-2 ", "Nothing has been changed")
	sh.prints("rebalance fit "+tenant.Name+" --memory 65MiB", "There is nothing to move")
	sh.fails("rebalance fit "+tenant.Name+" --memory 1TiB", "short by")
	sh.prints("rebalance even", "CLUSTER CAPACITY RESERVED AFTERWARDS\n")
}
