package checkup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

const (
	// nearlyFull is the fraction of a limit above which the checkup reports it. Placement alone never fills a node that far.
	nearlyFull = 0.9
	// nearlyFullLending replaces nearlyFull for the nodes of a cluster that lends memory, since borrowers fill nodes on
	// purpose, and briefly to 93%.
	nearlyFullLending = 0.95
	// maxResidentRatio is the ratio of a node's resident memory to its maxmemory above which the checkup warns.
	maxResidentRatio = 1.25
)

// checkCluster surveys a cluster's nodes, and runs every check on what it finds.
func (s *Service) checkCluster(ctx context.Context, shown api.Cluster) ([]api.Finding, error) {
	cluster, err := s.Store.Cluster(ctx, shown.Name)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // deleted meanwhile
	} else if err != nil {
		return nil, err
	}
	if cluster.Sentinel == nil {
		cluster.Addrs = cluster.Observed.Addrs() // The addresses that it was registered with may have left the cluster.
	}
	before, errBefore := s.expectedUsers(ctx, cluster)
	seen, errSurvey := s.Clusters.Survey(ctx, cluster)
	after, errAfter := s.expectedUsers(ctx, cluster)
	if err := cmp.Or(errBefore, errSurvey, errAfter); err != nil {
		return nil, err
	}
	// A user that was added or removed during the survey may rightly be missing.
	expected := slices.DeleteFunc(before, func(name string) bool { return !slices.Contains(after, name) })
	subject := "cluster/" + cluster.Name
	found := slices.Concat(checkEngine(subject, seen), checkVersions(subject, seen), checkUsers(subject, seen, expected))
	found = append(found, checkOwnership(subject, shown)...)
	if !cluster.External() {
		found = append(found, checkHeadroom(subject, shown, seen)...)
	}
	return found, nil
}

// expectedUsers returns the names of the backend users that every node needs in order to serve its tenants.
func (s *Service) expectedUsers(ctx context.Context, cluster store.Cluster) (names []string, err error) {
	if cluster.Ready {
		names = append(names, s.Keyring.Gateway(cluster).Name)
	}
	residents, err := s.Store.Residents(ctx, cluster.ID)
	for _, r := range residents {
		if r.State == api.TenantActive && r.Ready {
			db := s.Keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag})
			names = append(names, db.ReadWrite.Name, db.ReadOnly.Name, db.Housekeeping.Name)
		}
	}
	return names, err
}

// checkEngine reports nodes that do not answer, have unfit settings, or do not follow their primary.
func checkEngine(subject string, seen survey.Deployment) []api.Finding {
	c := findings{name: "engine", subject: subject}
	for _, problem := range seen.Problems {
		c.add(api.SeverityProblem, "%s", problem)
	}
	for _, warning := range seen.Warnings {
		c.add(api.SeverityWarning, "%s", warning)
	}
	for _, node := range seen.Members {
		if !node.Primary && !node.Linked {
			c.add(api.SeverityWarning, "%s does not follow its primary %s, and deletes wait for it; unless it is still syncing, see its log and its primaryauth",
				node.Addr, node.Upstream)
		}
	}
	return c.orOK("every node (%d) answers, and has the right settings", len(seen.Members))
}

func checkVersions(subject string, seen survey.Deployment) []api.Finding {
	c := findings{name: "version", subject: subject}
	for _, advisory := range seen.Advisories {
		c.add(api.SeverityWarning, "%s", advisory)
	}
	return c.found
}

func checkUsers(subject string, seen survey.Deployment, expected []string) []api.Finding {
	if len(seen.Members) == 0 {
		return nil
	}
	c := findings{name: "users", subject: subject}
	for _, node := range seen.Members {
		present := slices.Sorted(slices.Values(node.Users))
		missing := slices.DeleteFunc(slices.Clone(expected), func(name string) bool {
			_, found := slices.BinarySearch(present, name)
			return found
		})
		if len(missing) > 0 {
			c.add(api.SeverityProblem, "%s lacks %d of %d backend users, such as %s; tenantd restores them within seconds, unless another finding or its log says why not",
				node.Addr, len(missing), len(expected), missing[0])
		}
	}
	return c.orOK("each node that answers has all %d", len(expected))
}

// checkOwnership reports a stale registry, and databases that hold keys but belong to no tenant.
func checkOwnership(subject string, shown api.Cluster) []api.Finding {
	c := findings{name: "registry", subject: subject}
	if shown.StaleRegistry {
		c.add(api.SeverityProblem, "%s", provision.StaleWarning(shown.Name))
	} else if len(shown.Unclaimed) > 0 && shown.Kind != snapshot.KindExternal {
		c.add(api.SeverityWarning, "no tenant has the databases %v, which are in use and take memory that placement does not count; empty them if nobody needs them",
			shown.Unclaimed)
	}
	return c.found
}

// checkHeadroom reports a cluster that is nearly booked out, and nodes that are nearly full or badly fragmented.
func checkHeadroom(subject string, shown api.Cluster, seen survey.Deployment) []api.Finding {
	c := findings{name: "headroom", subject: subject}
	reserved, capacity := units.Size(shown.ReservedBytes), units.Size(shown.CapacityBytes)
	if float64(shown.ReservedBytes) > nearlyFull*float64(shown.CapacityBytes) {
		c.add(api.SeverityWarning, "%s of %s is reserved; add nodes or a cluster, or see `leasehold rebalance --help`", reserved, capacity)
	}
	if shown.MaxTenants > 0 && float64(shown.Tenants) > nearlyFull*float64(shown.MaxTenants) {
		c.add(api.SeverityWarning, "it has %d of at most %d tenants; add a cluster", shown.Tenants, shown.MaxTenants)
	}
	mostUsed := nearlyFull
	if shown.LentBytes > 0 {
		mostUsed = nearlyFullLending
	}
	for _, node := range seen.Members {
		limit := float64(node.MaxBytes)
		if limit > 0 && float64(node.UsedBytes) > mostUsed*limit {
			c.add(api.SeverityProblem, "%s uses %s of its %s, and when full refuses every tenant's writes; raise maxmemory, or move a tenant away",
				node.Addr, units.Size(node.UsedBytes), units.Size(node.MaxBytes))
		}
		if limit > 0 && float64(node.ResidentBytes) > maxResidentRatio*limit {
			c.add(api.SeverityWarning, "%s takes %s of its host's memory with a maxmemory of %s; turn on activedefrag, and check its container's limit",
				node.Addr, units.Size(node.ResidentBytes), units.Size(node.MaxBytes))
		}
	}
	return c.orOK("%s of %s is reserved, by %d of at most %d tenants", reserved, capacity, shown.Tenants, shown.MaxTenants)
}
