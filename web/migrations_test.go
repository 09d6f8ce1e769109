package web_test

import (
	"fmt"
	"net/http"
	"testing"

	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

func TestAStepThatCanLoseKeysSaysWhichAndHasAWordTyped(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.connect(p.cart.Credential).Want("+OK", "SET", "k", "v")
	page := "/migrations/" + p.create("/v1/migrations", `{"tenant": "cart", "to": ["beta"], "pause_limit_ms": 15000}`).ID
	migration := func() service.Migration { return call[service.Migration](p, http.MethodGet, "/v1"+page, "") }
	devtest.Eventually(t, func() error {
		if m := migration(); m.Progress.SyncedAt == nil {
			return fmt.Errorf("the migration is at %+v", m)
		}
		return nil
	})
	p.create("/v1"+page+"/switch", "")
	admin := p.holder(p.API.Token)
	harmless := admin.send(http.MethodPost, page+"/decommission", "").says(http.StatusOK, "There is no rollback after this")
	for _, node := range p.Cluster("beta").Primaries() {
		devtest.Check(t, node.Do(t.Context(), "FLUSHALL").Error())
	}

	t.Log("A yes to the harmless question does not accept a loss")
	harmless.confirm("/decommission").says(http.StatusUnprocessableEntity, "may be the only one", "nothing was done")
	equal(t, "phase", migration().Phase, store.Switched)

	admin.send(http.MethodPost, page+"/rollback", "").says(http.StatusOK, "This can lose data", "may lack any write after").
		confirm("/rollback", "confirm", "accept").follow().says(http.StatusOK, "The last step was taken although")
	p.connect(p.cart.Credential).Want(`"v"`, "GET", "k")
}
