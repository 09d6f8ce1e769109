package tenants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/fleet"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// adopt places a new tenant on an external cluster, whose keys become the tenant's. Its ledger goes on a shared cluster.
func adopt(ctx context.Context, tx store.Tx, tenant *store.Tenant, request api.NewTenant, clusters fleet.Clusters, external placement.Cluster) error {
	cluster, err := tx.Cluster(ctx, external.Name)
	if err != nil {
		return err
	}
	var c check.Checker
	var number int
	check.Assign(&number, request.Database)
	c.Between("database", int64(number), 0, int64(external.Databases)-1)
	if len(request.Clusters) > 1 {
		c.Fail("clusters", "must name only %s, since that is an external cluster", external.Name)
	}
	tenant.Mode = placement.ModeFor(cluster.Shape())
	if request.Mode != "" && request.Mode != tenant.Mode {
		c.Fail("mode", "must be %s on external cluster %s; a migration can change it", tenant.Mode, external.Name)
	}
	if err := c.Err(); err != nil {
		return err
	}
	if len(external.Assigned) > 0 {
		return refusal.Conflict.FieldErrorf("clusters", "external cluster %s has a tenant already, and cannot keep two apart; migrate that one first", external.Name)
	}
	host, err := placement.LedgerHost(clusters)
	if err != nil {
		return refusal.Conflict.FieldErrorf("clusters", "%v", err)
	}
	assignShares(tenant, host.Cluster, []placement.Share{{Cluster: external.Name, Database: number, Partitions: keyhash.Partitions}, host})
	tenant.Databases[0].Whole = request.Database == nil // The reconciler then adds every database that holds keys.
	return nil
}

// adoptSettings copies the eviction policy, keyspace notifications and number of databases from the external cluster that
// a new tenant adopts. It leaves alone the settings that the request gives, and does nothing for any other cluster. It
// returns a note on each choice.
func (s *Service) adoptSettings(ctx context.Context, tenant *store.Tenant, request api.NewTenant) (notes []string, err error) {
	if len(request.Clusters) != 1 || !check.ValidName(request.Clusters[0]) {
		return nil, nil
	}
	cluster, err := s.Store.Cluster(ctx, request.Clusters[0])
	if errors.Is(err, store.ErrNotFound) || err == nil && !cluster.External() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	policies, events, err := s.sourceSettings(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if request.Policy.Eviction == nil {
		notes = adoptEviction(tenant, policies)
	}
	if request.Policy.NotifyKeyspaceEvents == nil && events != "" {
		tenant.Policy.NotifyKeyspaceEvents = string(events.Without(events.Without(engine.KnownEvents)).Canonical())
		notes = append(notes, "its notify_keyspace_events is "+tenant.Policy.NotifyKeyspaceEvents+", like its source's")
	}
	if request.Quota.Databases == nil && request.Database == nil && cluster.Observed.Databases > snapshot.DefaultDatabases {
		tenant.Quota.Databases = int64(min(cluster.Observed.Databases, snapshot.MaxDatabases))
		notes = append(notes, fmt.Sprintf("its clients can select databases 0 to %d, and its source has %d", tenant.Quota.Databases-1, cluster.Observed.Databases))
	}
	return notes, nil
}

// sourceSettings returns the distinct maxmemory-policy values of an external cluster's primaries, and the union of their
// keyspace events.
func (s *Service) sourceSettings(ctx context.Context, cluster store.Cluster) (policies []string, events engine.Events, err error) {
	const policy = "maxmemory-policy"
	admin, err := s.Keyring.Admin(cluster)
	if err != nil {
		return nil, "", err
	}
	primaries := slices.DeleteFunc(slices.Clone(cluster.Observed.Nodes), func(n store.Node) bool { return !n.Primary })
	settings, errs := make([]map[string]string, len(primaries)), make([]error, len(primaries))
	survey.Each(store.Observation{Nodes: primaries}.Addrs(), func(i int, addr string) {
		errs[i] = survey.Visit(ctx, admin, addr, func(ctx context.Context, client valkey.Client) (err error) {
			settings[i], err = client.Do(ctx, client.B().ConfigGet().Parameter(policy, engine.NotificationsSetting).Build()).AsStrMap()
			return err
		})
	})
	if err := errors.Join(errs...); err != nil {
		return nil, "", refusal.Unavailable.Errorf("the settings of cluster %s cannot be read: %v", cluster.Name, err)
	}
	for _, node := range settings {
		policies, events = append(policies, node[policy]), events+engine.Events(node[engine.NotificationsSetting])
	}
	if cluster.OwnNotifications != nil { // tenantd changed the setting for an earlier tenant, and has not restored it yet.
		events = engine.Events(*cluster.OwnNotifications)
	}
	return slices.Compact(slices.Sorted(slices.Values(policies))), events, nil
}

// adoptEviction gives a tenant the eviction policy that is nearest to its source's, and returns a note on that. If the
// primaries' policies differ, it takes the one that evicts least.
func adoptEviction(tenant *store.Tenant, policies []string) (notes []string) {
	if len(policies) == 0 {
		return nil
	}
	evicts := func(keys string) func(string) bool {
		return func(policy string) bool { return strings.HasPrefix(policy, keys+"-") }
	}
	switch rest := slices.DeleteFunc(slices.Clone(policies), evicts("allkeys")); {
	case len(rest) == 0:
		tenant.Policy.Eviction = snapshot.EvictLRU
	case len(slices.DeleteFunc(rest, evicts("volatile"))) == 0:
		tenant.Policy.Eviction = snapshot.EvictVolatileLRU
	default:
		tenant.Policy.Eviction = snapshot.EvictNone
	}
	return []string{fmt.Sprintf("its eviction is %s, the nearest to its source's maxmemory-policy %s", tenant.Policy.Eviction, strings.Join(policies, " and "))}
}
