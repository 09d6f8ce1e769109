package web

import (
	"context"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

func (c *console) routeMigrations() {
	c.page("/migrations", service.Administer, func(v *visit) (reply, error) {
		migrations, err := c.service.Migrations(v.ctx, v.query("tenant"), v.paging())
		return show("migrations", "Migrations", migrations), err
	})
	c.page("/new-migration", service.Administer, func(v *visit) (reply, error) {
		clusters, err := c.service.Clusters(v.ctx, all())
		shared := slices.DeleteFunc(clusters.Items, func(c service.Cluster) bool { return c.Kind == snapshot.KindExternal })
		return show("new-migration", "Move a tenant", shared), err
	})
	c.action("/new-migration", service.Administer, "/new-migration", func(v *visit) (reply, error) {
		m, err := create(v, c.service.CreateMigration, service.NewMigration{
			Tenant: v.form.text("tenant"), To: v.form.list("to"), Strategy: store.Strategy(v.form.text("strategy")), MigrationPatch: v.form.migrationPatch(),
		})
		return redirect{to: "/migrations/" + m.ID}, err
	})

	const page = "/migrations/{id}"
	c.page(page, service.Administer, func(v *visit) (reply, error) {
		m, err := c.service.Migration(v.ctx, v.id())
		return show("migration", "Migration of "+m.Tenant, m), err
	})
	c.action(page, service.Administer, page, func(v *visit) (reply, error) {
		_, err := change(v, c.service.UpdateMigration, v.form.migrationPatch())
		return v.done("The settings are saved."), err
	})
	step := func(verb string, take func(context.Context, string) (service.Migration, error), ask func(*visit) question) {
		c.action(page+"/"+verb, service.Administer, page, confirmed(ask, func(v *visit) (reply, error) {
			_, err := take(v.ctx, v.id())
			return redirect{to: v.self}, err
		}))
	}
	step("switch", c.service.Switch, asking("Switch to the new clusters?", "Commands wait for a moment, and connections stay open. You can roll back afterwards.", "Switch"))
	step("rollback", c.service.Rollback, asking("Roll back to the old clusters?", "Commands wait for a moment, and no write is lost. You can switch again afterwards.", "Roll back"))
	step("decommission", c.service.Decommission, asking("Decommission the old copies?", "They are wiped, unless their cluster is external. There is no rollback after this.", "Decommission"))
	step("cancel", c.service.Cancel, asking("Cancel this migration?", "The new copies are wiped, and the tenant stays where it is.", "Cancel the migration"))
}

func (s *submission) migrationPatch() service.MigrationPatch {
	return service.MigrationPatch{
		Auto: s.flag("auto"), SoakSeconds: read(s, "soak_seconds", units.ParseSeconds), PauseLimitMS: read(s, "pause_limit_ms", units.ParseMilliseconds),
		KeysPerSecond: s.count("keys_per_second"), BytesPerSecond: s.size("bytes_per_second"),
	}
}
