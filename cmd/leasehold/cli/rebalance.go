package cli

import (
	"context"
	"fmt"
	"strings"

	"example.com/leasehold/tenantd/api"
)

type rebalanceCommand struct {
	connection
	Even  evenOut      `cmd:"" help:"Even out the memory that is reserved on the clusters."`
	Drain drainCluster `cmd:"" help:"Move every tenant off a cluster, and keep new ones off."`
	Fit   fitQuota     `cmd:"" help:"Move a tenant to where a larger memory quota fits."`
}

type planFlags struct {
	Apply bool `help:"Start the plan's migrations, which are automatic unless --no-auto. Without this it is only shown."`
	migrationFlags
}

type evenOut struct{ planFlags }

func (c *evenOut) Run(ctx context.Context, s *session) error { return c.run(ctx, s, api.Goal{}) }

type drainCluster struct {
	Cluster name `arg:"" predictor:"cluster" help:"The cluster."`
	planFlags
}

func (c *drainCluster) Run(ctx context.Context, s *session) error {
	return c.run(ctx, s, api.Goal{Drain: string(c.Cluster)})
}

type fitQuota struct {
	ofTenant
	Memory size `required:"" placeholder:"SIZE" help:"The quota. Set it once the migration is done."`
	planFlags
}

func (c *fitQuota) Run(ctx context.Context, s *session) error {
	return c.run(ctx, s, api.Goal{Tenant: string(c.Tenant), MemoryBytes: int64(c.Memory)})
}

func (f planFlags) run(ctx context.Context, s *session, goal api.Goal) error {
	plan, err := s.client.PlanMigrations(ctx, goal)
	if err != nil {
		return s.explain(err)
	}
	tables := describePlan(plan)
	if !f.Apply {
		if len(plan.Moves) > 0 {
			tables = append(tables, sentence("Nothing has been changed. Add --apply to start these migrations."))
		}
		return s.print(plan, tables...)
	}
	request := api.Rebalance{Moves: plan.Moves, Drain: plan.Drain, MigrationPatch: f.patch()}
	started, err := s.client.ApplyPlan(ctx, request)
	return show(s, started, err, func(started api.Page[api.Migration]) []table {
		if len(started.Items) == 0 {
			return tables
		}
		return append(tables, tabulate(migrationHeader(), started.Items, summarizeMigration))
	})
}

func describePlan(plan api.Plan) []table {
	moves := table{{"TENANT", "FROM", "TO", "DATA"}}
	for _, m := range plan.Moves {
		moves = append(moves, row{m.Tenant, strings.Join(m.From, ","), strings.Join(m.To, ","), bytesText(m.Bytes)})
	}
	if len(plan.Moves) == 0 {
		moves = sentence("There is nothing to move.")
	}
	clusters := table{{"CLUSTER", "CAPACITY", "RESERVED", "AFTERWARDS"}}
	for _, c := range plan.Clusters {
		part := func(bytes int64) string {
			return fmt.Sprintf("%s (%d%%)", bytesText(bytes), 100*bytes/max(c.CapacityBytes, 1))
		}
		clusters = append(clusters, row{c.Name, bytesText(c.CapacityBytes), part(c.ReservedBytes), part(c.ReservedBytesAfter)})
	}
	tables := []table{moves, clusters}
	for _, note := range plan.Notes {
		tables = append(tables, sentence("Note: "+note+"."))
	}
	return tables
}
