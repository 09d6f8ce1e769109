package migrations

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

// outages maps a cluster's name to the reason why it does not serve. The value is nil or absent for a cluster that serves.
type outages map[string]error

// check refuses a request whose field names a cluster that does not serve.
func (o outages) check(ctx context.Context, field string, clusters []string) error {
	for _, name := range clusters {
		switch cause := o[name]; {
		case cause == nil:
		case access.CallerOf(ctx).Admin:
			return refusal.Conflict.FieldErrorf(field, "cluster %s does not serve, so no keys can move to it or from it: %v; %s", name, cause, outageRemedy(name))
		default: // The cause names a node, so a team is not told it.
			return refusal.Conflict.FieldErrorf(field, "cluster %s does not serve, so no keys can move to it or from it; try again later, or ask an admin", name)
		}
	}
	return nil
}

// leaveOut drops the tenants that have keys on a cluster that does not serve, and returns a note on
// each such cluster. It refuses a goal that cannot be reached without moving one of them.
func (o outages) leaveOut(ctx context.Context, tenants []placement.Tenant, goal api.Goal) (free []placement.Tenant, notes []string, err error) {
	field := "tenant"
	if goal.Drain != "" {
		field = "drain"
	}
	for _, t := range tenants {
		switch err := o.check(ctx, field, t.Partitions.Clusters()); {
		case err == nil:
			free = append(free, t)
		case t.Name == goal.Tenant || t.Partitions.Count(goal.Drain) > 0:
			return nil, nil, refusal.Conflict.FieldErrorf(field, "tenant %s cannot be moved now: %v", t.Name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o)) {
		notes = append(notes, fmt.Sprintf("cluster %s does not serve, so the plan moves nothing to it or from it: %v; %s", name, o[name], outageRemedy(name)))
	}
	return free, notes, nil
}

// outageRemedy tells an admin how to move a tenant to or from a cluster that does not serve.
func outageRemedy(cluster string) string {
	return "start its nodes again or, if they are gone for good, start empty ones and run `leasehold clusters update " + cluster + " --addrs ...`"
}

// prepareMoves does the slow work before migrations are started, since a write must not wait while it holds the registry's
// lock. It asks the old and new clusters whether they serve, and gives gateways' reports time to arrive.
func (s *Service) prepareMoves(ctx context.Context, requests ...api.NewMigration) (outages, error) {
	involved, anySingleMode := map[string]bool{}, false
	for _, request := range requests {
		// A tenant or a cluster that is not there is refused by the write.
		tenant, _ := access.Find(ctx, "tenant", request.Tenant, s.Store.Tenant)
		anySingleMode = anySingleMode || tenant.Mode == snapshot.ModeSingle
		for _, name := range slices.Concat(tenant.Clusters(), request.To) {
			involved[name] = true
		}
	}
	clusters, err := s.Store.Clusters(ctx)
	clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !involved[c.Name] })
	causes := make([]error, len(clusters))
	var visits sync.WaitGroup
	for i, c := range clusters {
		visits.Go(func() { causes[i] = migrate.CheckServing(ctx, s.Keyring, c) })
	}
	// checkCrossTag must see the tenant's latest commands, whose reports may still be on their way.
	if anySingleMode && slices.ContainsFunc(clusters, func(c store.Cluster) bool { return c.Kind == snapshot.KindCluster }) {
		time.Sleep(reportDelay)
	}
	visits.Wait()
	down := outages{}
	for i, c := range clusters {
		down[c.Name] = causes[i]
	}
	return down, err
}

// observedOutages returns the clusters that did not serve when tenantd last polled them. Plan asks no node itself, since a
// plan may cover every cluster. Apply does ask.
func observedOutages(ctx context.Context, r store.Reader) (outages, error) {
	clusters, err := r.Clusters(ctx)
	down := outages{}
	for _, c := range clusters {
		if problem := c.Observed.Problem(); problem != "" {
			down[c.Name] = errors.New(problem)
		}
	}
	return down, err
}
