// Package checkup compares every node and gateway with the registry, for `leasehold doctor`. It also reads the inventory
// that the metrics report.
//
// A finding is a problem if tenants are not served or soon may not be, or if the registry takes no changes. It is a warning
// if an admin should act, but tenants are served meanwhile.
package checkup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/clusters"
	"example.com/leasehold/tenantd/service/gateways"
	"example.com/leasehold/tenantd/service/migrations"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/service/tenants"
	"example.com/leasehold/tenantd/store"
)

const registryTimeout = 5 * time.Second

// Service has the operations that cover the whole installation.
type Service struct {
	Store      *store.Store
	Keyring    *provision.Keyring
	Clusters   *clusters.Service
	Gateways   *gateways.Service
	Migrations *migrations.Service
	Tenants    *tenants.Service
}

// Run visits every node, and compares what it finds with the registry. It changes nothing.
func (s *Service) Run(ctx context.Context) (api.Page[api.Finding], error) {
	readCtx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if found := s.checkPostgres(readCtx); found != nil {
		return api.Page[api.Finding]{Items: found}, nil
	}
	all, err := s.Inventory(readCtx)
	if readCtx.Err() != nil && err != nil {
		return api.Page[api.Finding]{}, refusal.Unavailable.Errorf("the registry in Postgres has not answered in %s", registryTimeout)
	} else if err != nil {
		return api.Page[api.Finding]{}, err
	}
	found := make([][]api.Finding, len(all.Clusters)+1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() (err error) {
		found[len(all.Clusters)], err = s.checkPools(ctx, all)
		return err
	})
	for i, c := range all.Clusters {
		group.Go(func() (err error) {
			found[i], err = s.checkCluster(ctx, c)
			return err
		})
	}
	var state store.RegistryState
	group.Go(func() (err error) {
		state, err = s.Store.RegistryState(ctx)
		return err
	})
	err = group.Wait()
	if state.NeedsRecovery() {
		found = append(found, []api.Finding{{Severity: api.SeverityProblem, Check: "registry", Subject: "tenants", Detail: provision.RegistryWarning(state)}})
	}
	return api.Page[api.Finding]{Items: append(slices.Concat(found...), checkRegistry(all)...)}, err
}

// checkPostgres returns a finding if Postgres is read-only. Nothing else can be checked
// then, since a standby lacks the unlogged tables.
func (s *Service) checkPostgres(ctx context.Context) []api.Finding {
	c := findings{name: "registry", subject: "postgres"}
	if store.ReadOnly(s.Store.CheckWritable(ctx)) { // Run's next read reports any other failure.
		c.add(api.SeverityProblem, "nothing can be changed, and gateways get no snapshots: %s", store.ErrReadOnly)
	}
	return c.found
}

// checkPools reports gateways that are lost or behind, and pools whose tenants have no gateway.
func (s *Service) checkPools(ctx context.Context, all Inventory) (found []api.Finding, err error) {
	var version int64
	if len(all.Gateways) > 0 {
		// Every gateway is behind for a moment after each write, so they get time to catch up.
		version = all.Gateways[0].RegistryVersion
		waitCtx, cancel := context.WithTimeout(ctx, feed.GatewayWait)
		defer cancel()
		_ = s.Store.Await(waitCtx, func() (bool, error) { // The next read reports any failure.
			behind, err := s.Store.GatewaysBehind(waitCtx, version)
			return behind == 0, err
		})
	}
	gateways, err := s.Gateways.List(ctx)
	for _, pool := range all.Pools {
		c, current := findings{name: "gateways", subject: "pool/" + pool.Name}, 0
		for _, g := range gateways.Items {
			switch {
			case g.Pool != pool.Name, g.Replaced:
			case g.Status == api.GatewayLost:
				c.add(api.SeverityWarning, "%s is lost since %s; restart it, start another, or run `leasehold gateways forget %s`",
					g.Name, g.HeardAt.Format(time.RFC3339), g.ID)
			case g.State == api.GatewayNotPolling:
				c.add(api.SeverityWarning, "%s has not asked for a snapshot since %s, so it may honour revoked credentials; see its log, or restart it",
					g.Name, g.PolledAt.Format(time.RFC3339))
			case g.SnapshotVersion < version:
				c.add(api.SeverityWarning, "%s serves snapshot %d, and should have %d; see its log, or restart it", g.Name, g.SnapshotVersion, version)
			default:
				current++
			}
		}
		if current == 0 && pool.Tenants > 0 {
			c.add(api.SeverityProblem, "it has tenants (%d), and no gateway that follows the registry; start one with --pool %s", pool.Tenants, pool.Name)
		}
		found = append(found, c.orOK("%d connected, none behind", current)...)
	}
	return found, err
}

// checkRegistry reports tenants and migrations that are waiting for something, and an installation without a cluster.
func checkRegistry(all Inventory) []api.Finding {
	c := findings{name: "registry", subject: "tenants"}
	if len(all.Clusters) == 0 {
		c.add(api.SeverityWarning, "no cluster is registered, so none can be created; see `leasehold clusters create --help`")
	}
	for _, t := range all.Tenants {
		// Every create and delete passes through these states, so a tenant is reported only if one of its nodes is down.
		holdsUp := func(c api.Cluster) bool { return c.NodesUp() < len(c.Nodes) && slices.Contains(t.Clusters, c.Name) }
		if t.State != api.TenantActive && slices.ContainsFunc(all.Clusters, holdsUp) {
			c.add(api.SeverityWarning, "%s is %s, and waits for a node of %s", t.Name, t.State, strings.Join(t.Clusters, ", "))
		}
	}
	for _, m := range all.Migrations {
		if m.Progress.Problem != "" {
			c.add(api.SeverityWarning, "migration %s of %s: %s", m.ID, m.Tenant, m.Progress.Problem)
		} else if m.Overdue {
			c.add(api.SeverityWarning, "migration %s of %s has waited in phase %s for longer than its idle limit, and holds room on both sides; take its next step",
				m.ID, m.Tenant, m.Phase)
		}
	}
	return c.orOK("%d in all, %d migrating", len(all.Tenants), len(all.Migrations))
}

// findings collects the results of one check of one subject.
type findings struct {
	name, subject string
	found         []api.Finding
}

func (c *findings) add(severity api.Severity, format string, args ...any) {
	c.found = append(c.found, api.Finding{Severity: severity, Check: c.name, Subject: c.subject, Detail: fmt.Sprintf(format, args...)})
}

// orOK returns the findings. If there are none, it returns one with SeverityOK and the given text.
func (c *findings) orOK(format string, args ...any) []api.Finding {
	if len(c.found) == 0 {
		c.add(api.SeverityOK, format, args...)
	}
	return c.found
}

// Inventory is every object of an installation, as an admin sees it.
type Inventory struct {
	Clusters []api.Cluster
	Tenants  []tenants.WithTotals
	Pools    []api.Pool
	Gateways []api.Gateway
	// Migrations has only the active migrations.
	Migrations []api.Migration
}

// Inventory reads every object, for the metrics and for Run. It checks no caller's role.
func (s *Service) Inventory(ctx context.Context) (Inventory, error) {
	clusters, errClusters := s.Clusters.List(ctx, api.PageRequest{Limit: present.WholeList})
	tenants, errTenants := s.Tenants.InventoryOf(ctx, store.Scope{All: true})
	pools, errPools := s.Gateways.Pools(ctx)
	gateways, errGateways := s.Gateways.List(ctx)
	migrations, errMigrations := s.Migrations.Active(ctx)
	return Inventory{clusters.Items, tenants, pools.Items, gateways.Items, migrations}, cmp.Or(errClusters, errTenants, errPools, errGateways, errMigrations)
}
