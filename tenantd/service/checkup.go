package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// Severity says how much a finding matters.
type Severity string

// The severities. A problem means that some tenant is not served, or not isolated.
const (
	Healthy Severity = "ok"
	Warning Severity = "warning"
	Problem Severity = "problem"
)

// Finding is the outcome of one check.
type Finding struct {
	Severity Severity `json:"severity" enum:"ok,warning,problem"`
	Check    string   `json:"check" doc:"What was checked: engine, version, users, headroom, gateways or registry."`
	Subject  string   `json:"subject" doc:"cluster/NAME, pool/NAME, postgres or tenants."`
	Detail   string   `json:"detail" doc:"What was found, and the remedy."`
}

const registryPatience = 5 * time.Second

// Checkup visits every node, and compares what it finds with the registry. It changes nothing.
func (s *Service) Checkup(ctx context.Context) (Page[Finding], error) {
	readCtx, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	if found := s.examinePostgres(readCtx); found != nil {
		return Page[Finding]{Items: found}, nil
	}
	all, err := s.Inventory(readCtx)
	if readCtx.Err() != nil && err != nil {
		return Page[Finding]{}, refuse(Unavailable, "the registry in Postgres has not answered in %s", registryPatience)
	} else if err != nil {
		return Page[Finding]{}, err
	}
	found := make([][]Finding, len(all.Clusters)+1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() (err error) {
		found[len(all.Clusters)], err = s.examinePools(ctx, all)
		return err
	})
	for i, c := range all.Clusters {
		group.Go(func() (err error) {
			found[i], err = s.examineCluster(ctx, c)
			return err
		})
	}
	var standing store.Standing
	group.Go(func() (err error) {
		standing, err = s.Standing(ctx)
		return err
	})
	if err = group.Wait(); standing.NeedsRecovery() {
		found = append(found, []Finding{{Problem, "registry", "tenants", provision.StandingWarning(standing)}})
	}
	return Page[Finding]{Items: append(slices.Concat(found...), examineRegistry(all)...)}, err
}

// check gathers the findings of one check of one subject.
type check struct {
	name, subject string
	found         []Finding
}

func (c *check) add(severity Severity, format string, args ...any) {
	c.found = append(c.found, Finding{severity, c.name, c.subject, fmt.Sprintf(format, args...)})
}

// or returns the findings or, if there are none, one that says what is well.
func (c *check) or(format string, args ...any) []Finding {
	if len(c.found) == 0 {
		c.add(Healthy, format, args...)
	}
	return c.found
}

func (s *Service) examinePools(ctx context.Context, all Inventory) (found []Finding, err error) {
	var version int64
	if len(all.Gateways) > 0 {
		// Every gateway is behind for a moment after each write, so they get time to catch up.
		version = all.Gateways[0].RegistryVersion
		waitCtx, cancel := context.WithTimeout(ctx, feed.GatewayWait)
		defer cancel()
		_ = s.Store.Await(waitCtx, func() (bool, error) { // the next read tells of a failure
			behind, err := s.Store.GatewaysBehind(waitCtx, version)
			return behind == 0, err
		})
	}
	gateways, err := s.Gateways(ctx)
	for _, pool := range all.Pools {
		c, current := check{name: "gateways", subject: "pool/" + pool.Name}, 0
		for _, g := range gateways.Items {
			switch {
			case g.Pool != pool.Name, g.Replaced:
			case g.Status == store.GatewayLost:
				c.add(Warning, "%s is lost since %s; restart it, start another, or run `leasehold gateways forget %s`", g.Name, g.HeardAt.Format(time.RFC3339), g.ID)
			case g.State == Silent:
				c.add(Warning, "%s has not asked for a snapshot since %s, so it may honour revoked credentials; see its log, or restart it", g.Name, g.PolledAt.Format(time.RFC3339))
			case g.SnapshotVersion < version:
				c.add(Warning, "%s serves snapshot %d, and should have %d; see its log, or restart it", g.Name, g.SnapshotVersion, version)
			default:
				current++
			}
		}
		if current == 0 && pool.Tenants > 0 {
			c.add(Problem, "it has tenants (%d), and no gateway that follows the registry; start one with --pool %s", pool.Tenants, pool.Name)
		}
		found = append(found, c.or("%d connected, none behind", current)...)
	}
	return found, err
}

func examineRegistry(all Inventory) []Finding {
	c := check{name: "registry", subject: "tenants"}
	if len(all.Clusters) == 0 {
		c.add(Warning, "no cluster is registered, so none can be created; see `leasehold clusters create --help`")
	}
	for _, t := range all.Tenants {
		// Any create or delete passes through those states, so one is named only if a node is down.
		if t.State != store.Active && slices.ContainsFunc(all.Clusters, func(c Cluster) bool { return c.NodesUp() < len(c.Nodes) && slices.Contains(t.Clusters, c.Name) }) {
			c.add(Warning, "%s is %s, and waits for a node of %s", t.Name, t.State, strings.Join(t.Clusters, ", "))
		}
	}
	for _, m := range all.Migrations {
		if m.Progress.Problem != "" {
			c.add(Warning, "migration %s of %s: %s", m.ID, m.Tenant, m.Progress.Problem)
		} else if m.Overdue {
			c.add(Warning, "migration %s of %s has waited in phase %s for longer than its idle limit, and holds room on both sides; take its next step", m.ID, m.Tenant, m.Phase)
		}
	}
	return c.or("%d in all, %d migrating", len(all.Tenants), len(all.Migrations))
}
