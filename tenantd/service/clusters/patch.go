package clusters

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

const maxMaxTenants = 16383

// patchCluster returns a cluster with a patch applied, and checks the result.
func (s *Service) patchCluster(c *check.Checker, cluster store.Cluster, patch api.ClusterPatch) store.Cluster {
	was := cluster
	if patch.Addrs != nil {
		cluster.Addrs = patch.Addrs
	}
	if len(cluster.Addrs) == 0 || len(cluster.Addrs) > survey.MaxNodes {
		c.Fail("addrs", "must hold from 1 to %d addresses", survey.MaxNodes)
	}
	for i, addr := range cluster.Addrs {
		c.Addr(fmt.Sprintf("addrs[%d]", i), addr)
	}
	check.Assign(&cluster.Username, patch.Username)
	cluster.Username = cmp.Or(cluster.Username, "default")
	c.Word("username", cluster.Username)
	if patch.Password != nil {
		cluster.SealedPassword = s.Keyring.SealPassword(cluster.Name, *patch.Password)
	}
	check.Assign(&cluster.TLS, patch.TLS)
	// The host names stay as they are until the addresses or TLS change, so that nodes keep the addresses that they are known
	// by.
	if !slices.Equal(cluster.Addrs, was.Addrs) || cluster.TLS != was.TLS {
		cluster.Observed.Hostnames = engine.Hostnames(cluster.Addrs)
	}
	cluster.Sentinel = s.patchSentinel(c, cluster, patch.Sentinel)
	check.Assign(&cluster.MaxTenants, patch.MaxTenants)
	c.Between("max_tenants", int64(cluster.MaxTenants), 0, maxMaxTenants)
	if patch.Nodes != nil {
		cluster.Labels = make([]store.Label, len(patch.Nodes))
		labelled := map[string]bool{}
		for i, node := range patch.Nodes {
			if labelled[node.Addr] {
				c.Fail(fmt.Sprintf("nodes[%d].addr", i), "is given twice; put a node's zone and rack in one entry")
			}
			labelled[node.Addr] = true
			c.Addr(fmt.Sprintf("nodes[%d].addr", i), node.Addr)
			c.Word(fmt.Sprintf("nodes[%d].zone", i), node.Zone)
			c.Word(fmt.Sprintf("nodes[%d].rack", i), node.Rack)
			cluster.Labels[i] = store.Label(node)
		}
	}
	return cluster
}

// patchSentinel returns a cluster's Sentinel settings with a patch applied, and checks the result. A patch with only an
// empty name removes them.
func (s *Service) patchSentinel(c *check.Checker, cluster store.Cluster, patch *api.SentinelPatch) *store.Sentinel {
	if patch == nil {
		return cluster.Sentinel
	}
	if patch.Name != nil && *patch.Name == "" && patch.Username == nil && patch.Password == nil {
		return nil
	}
	if cluster.Kind == snapshot.KindCluster {
		c.Fail("sentinel", "is only for kind standalone; nodes in cluster mode fail over by themselves")
	} else if cluster.External() {
		c.Fail("sentinel", "is only for kind standalone; give the addresses of an external cluster's nodes")
	}
	sentinel := store.Sentinel{SealedPassword: s.Keyring.SealSentinelPassword(cluster.Name, "")}
	check.Assign(&sentinel, cluster.Sentinel)
	check.Assign(&sentinel.Name, patch.Name)
	if sentinel.Name == "" {
		c.Fail("sentinel.name", "must be the name under which the Sentinels monitor the primary")
	}
	c.Word("sentinel.name", sentinel.Name)
	check.Assign(&sentinel.Username, patch.Username)
	sentinel.Username = cmp.Or(sentinel.Username, "default")
	c.Word("sentinel.username", sentinel.Username)
	if patch.Password != nil {
		sentinel.SealedPassword = s.Keyring.SealSentinelPassword(cluster.Name, *patch.Password)
	}
	return &sentinel
}

// checkLabels refuses a label whose address is not that of a node.
func checkLabels(labels []api.NodeLabel, seen store.Observation) error {
	var c check.Checker
	addrs := seen.Addrs()
	for i, label := range labels {
		if !slices.Contains(addrs, label.Addr) {
			c.Fail(fmt.Sprintf("nodes[%d].addr", i), "must be the address by which the cluster knows a node, such as %s", addrs[0])
		}
	}
	return c.Err()
}

func sentinelPatch(sentinel *api.NewSentinel) *api.SentinelPatch {
	if sentinel == nil {
		return nil
	}
	return &api.SentinelPatch{Name: &sentinel.Name, Username: &sentinel.Username, Password: &sentinel.Password}
}
