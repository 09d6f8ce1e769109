package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/migrations"
)

func (c *console) routeMigrations() {
	c.page("/migrations", api.ListMigrations, func(v *visit) (reply, error) {
		migrations, err := c.service.Migrations.List(v.ctx, v.query("tenant"), v.paging())
		return show("migrations", "Migrations", migrations), err
	})
	c.page("/new-migration", api.CreateMigration, showMove)
	c.action("/new-migration", api.CreateMigration, "/new-migration", func(v *visit) (reply, error) {
		m, err := create(v, c.service.Migrations.Create, api.NewMigration{
			Tenant: v.form.text("tenant"), To: v.form.list("to"), Strategy: api.Strategy(v.form.text("strategy")), MigrationPatch: v.form.migrationPatch(),
		})
		return redirect{"/migrations/" + m.ID, "The migration has started."}, err
	})

	const page = "/migrations/{id}"
	c.page(page, api.GetMigration, showMigration)
	c.action(page, api.UpdateMigration, page, func(v *visit) (reply, error) {
		_, err := update(v, c.service.Migrations.Update, v.form.migrationPatch())
		return v.done("The settings are saved."), err
	})
	changingSides := func(l migrations.Losses) string { return l.ChangingSides }
	ending := func(l migrations.Losses) string { return l.Ending }
	for _, step := range []migrationStep{
		{
			verb: "switch", op: api.SwitchMigration, take: c.service.Migrations.Switch, loss: changingSides,
			notice: "The tenant is switched to its new clusters.",
			confirmation: confirmation{
				Title: "Switch %s %s?", Button: "Switch",
				Consequence: "Commands wait for a moment, and connections stay open. You can roll back afterwards.",
			},
		},
		{
			verb: "rollback", op: api.RollBackMigration, take: c.service.Migrations.Rollback, loss: changingSides,
			notice: "The tenant is rolled back to its old clusters.",
			confirmation: confirmation{
				Title: "Roll back the move of %s %s?", Button: "Roll back",
				Consequence: "Commands wait for a moment, and no write is lost. You can switch again afterwards.",
			},
		},
		{
			verb: "decommission", op: api.DecommissionMigration, take: c.service.Migrations.Decommission, loss: ending,
			notice: "The old copies are decommissioned.",
			confirmation: confirmation{
				Title: "Decommission the old copies of %s, which moved %s?", Button: "Decommission",
				Consequence: "They are wiped, unless their cluster is external. There is no rollback after this.",
			},
		},
		{
			verb: "cancel", op: api.CancelMigration, take: c.service.Migrations.Cancel, loss: ending,
			notice: "The migration is cancelled.",
			confirmation: confirmation{
				Title: "Cancel the migration of %s %s?", Button: "Cancel the migration",
				Consequence: "The new copies are wiped, and the tenant stays where it is.",
			},
		},
	} {
		c.action(page+"/"+step.verb, step.op, page, c.confirmStep(step))
	}
}

// move is the data of the form that starts a migration.
type move struct {
	// Tenant is zero until one has been chosen.
	Tenant   api.Tenant
	Clusters []api.Cluster
}

// Holds reports whether the tenant is on a cluster now.
func (m move) Holds(cluster string) bool { return slices.Contains(m.Tenant.Clusters, cluster) }

func showMove(v *visit) (reply, error) {
	name := cmp.Or(v.form.text("tenant"), strings.TrimSpace(v.query("tenant")))
	if name == "" {
		return show("new-migration", "Move a tenant", move{}), nil
	}
	tenant, errTenant := v.service.Tenants.Get(v.ctx, name)
	clusters, err := v.service.Clusters.List(v.ctx, wholeList())
	shared := slices.DeleteFunc(clusters.Items, func(c api.Cluster) bool { return c.Kind == snapshot.KindExternal })
	return show("new-migration", "Move "+tenant.Name, move{tenant, shared}), cmp.Or(errTenant, err)
}

type migrationPage struct{ api.Migration }

func showMigration(v *visit) (reply, error) {
	m, err := v.service.Migrations.Get(v.ctx, v.id())
	return show("migration", "Migration of "+m.Tenant, migrationPage{m}), err
}

// Soaking reports whether the end of the soak is yet to come.
func (p migrationPage) Soaking() bool {
	return p.SoakEndsAt != nil && time.Until(*p.SoakEndsAt) >= time.Second
}

func fromTo(from, to []string) string {
	return "from " + strings.Join(from, " and ") + " to " + strings.Join(to, " and ")
}

// migrationStep describes the button for one of a migration's steps. Its confirmation is the one for a step that loses
// nothing, and has a title that is a format for the tenant and for where it moves.
type migrationStep struct {
	verb         string
	op           api.Operation
	take         func(context.Context, string, api.Step) (api.Migration, error)
	loss         func(migrations.Losses) string
	notice       string
	confirmation confirmation
}

// confirmStep returns the handler that confirms and takes a step. If the step can lose keys, the confirmation says which,
// and needs a word typed.
func (c *console) confirmStep(step migrationStep) handler {
	const acceptance = "accept"
	return func(v *visit) (reply, error) {
		m, errMigration := c.service.Migrations.Get(v.ctx, v.id())
		losses, err := c.service.Migrations.Losses(v.ctx, v.id())
		q := step.confirmation
		q.Title = fmt.Sprintf(q.Title, m.Tenant, fromTo(m.From, m.To))
		if loss := step.loss(losses); loss != "" {
			q.Consequence, q.Word = "This can lose data: "+loss+".", acceptance
		}
		if m.Auto && step.verb == string(api.PendingRollback) {
			q.Consequence += " Even if the rollback is refused, the old copies are no longer wiped after the soak."
		}
		return confirmed(func(*visit) (confirmation, error) { return q, cmp.Or(errMigration, err) }, func(v *visit) (reply, error) {
			after, err := step.take(v.ctx, v.id(), api.Step{AcceptLoss: q.Word == acceptance})
			if after.Pending != "" {
				return v.done("The %s has been asked for.", after.Pending), err
			}
			return v.done("%s", step.notice), err
		})(v)
	}
}

func (s *submission) migrationPatch() api.MigrationPatch {
	return api.MigrationPatch{
		Auto: s.flag("auto"), SoakSeconds: read(s, "soak_seconds", units.ParseSeconds), PauseLimitMS: read(s, "pause_limit_ms", units.ParseMilliseconds),
		KeysPerSecond: s.count("keys_per_second"), BytesPerSecond: s.size("bytes_per_second"),
		IdleLimitSeconds: read(s, "idle_limit_seconds", units.ParseSeconds), Force: s.flag("force"),
	}
}
