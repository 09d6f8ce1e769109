package web_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestAStepThatCanLoseKeysSaysWhichAndHasAWordTyped(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.connect(p.cart.Credential).Want("+OK", "SET", "k", "v")
	page := "/migrations/" + p.create("/v1/migrations", `{"tenant": "cart", "to": ["beta"], "pause_limit_ms": 15000}`).ID
	migration := func() api.Migration { return call[api.Migration](p, http.MethodGet, "/v1"+page, "") }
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
	harmless.confirm("/decommission").says(http.StatusUnprocessableEntity, "may be the only one", `needs "accept" typed, so nothing was done`)
	devtest.Equal(t, "phase", migration().Phase, api.PhaseSwitched)

	admin.send(http.MethodPost, page+"/rollback", "").says(http.StatusOK, "This can lose data", "may lack any write after").
		confirm("/rollback", "confirm", "accept").follow().says(http.StatusOK, "The last step was taken although")
	p.connect(p.cart.Credential).Want(`"v"`, "GET", "k")
}

func TestAChangeOfSidesThatMustFailIsRefusedBeforeItsQuestion(t *testing.T) {
	t.Parallel()
	p := start(t)
	p.create("/v1/tenants", `{"name": "jobs", "team": "shop", "clusters": ["solo-1"]}`)
	id := p.create("/v1/migrations", `{"tenant": "jobs", "to": ["solo-2"], "auto": true, "pause_limit_ms": 15000}`).ID
	admin, page := p.holder(p.API.Token), "/migrations/"+id
	devtest.Eventually(t, func() error { return has(admin.get(page).text(), "The soak ends in") })
	devtest.Check(t, p.Cluster("solo-1").Primaries()[0].Kill())

	t.Log("An automatic migration still asks, since even a refused rollback keeps the old copies")
	admin.get(page).submit("/rollback").says(http.StatusOK, "no longer wiped").confirm("/rollback").says(http.StatusConflict, "was not rolled back")
	devtest.Equal(t, "auto", call[api.Migration](p, http.MethodGet, "/v1"+page, "").Auto, false)

	admin.get(page).submit("/rollback").says(http.StatusConflict, "was not rolled back: the other side does not serve")
	devtest.Eventually(t, func() error { return has(admin.get(page).text(), "The sides are not in sync") })
	devtest.Check(t, p.Cluster("solo-2").Primaries()[0].Kill())
	admin.get(page).submit("/rollback").says(http.StatusConflict, "was not rolled back: the side that has the tenant", "and the other side does not serve")

	t.Log("A dead cluster is marked as a destination, and is not shown as empty")
	devtest.Eventually(t, func() error { return has(admin.get("/new-migration?tenant=cart").text(), "down standalone") })
	devtest.Eventually(t, func() error { return has(admin.get("/clusters/solo-2").text(), "unknown") })
}

func TestMigrationsThatPrepareOrWaitForTheirTurnHaveNoProblem(t *testing.T) {
	t.Parallel()
	p := start(t)
	// Five slow scans are one more than a tenantd makes at once.
	for i := range 5 {
		tenant := p.tenant(fmt.Sprint("slow-", i), "solo-1")
		c := p.connect(tenant.Credential)
		for key := range 500 {
			c.Want("+OK", "SET", fmt.Sprint(key), "v")
		}
	}
	for i := range 5 {
		p.create("/v1/migrations", fmt.Sprintf(`{"tenant": "slow-%d", "to": ["solo-2"], "keys_per_second": 1}`, i))
	}
	admin := p.holder(p.API.Token)
	devtest.Eventually(t, func() error {
		all := devtest.Must(p.API.ListMigrations(t.Context(), api.MigrationFilter{}, api.PageRequest{}))(t).Items
		queued := slices.DeleteFunc(all, func(m api.Migration) bool { return m.Progress.Keys > 0 })
		if len(queued) != 1 {
			return fmt.Errorf("%d migrations have not begun", len(queued))
		}
		return has(admin.get("/migrations/"+queued[0].ID).text(), "earlier migrations have had their turn") // which a problem replaces
	})
}
