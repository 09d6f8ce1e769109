package clusters

import (
	"cmp"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/store"
)

func sentinelPatch(sentinel *api.NewSentinel) *api.SentinelPatch {
	if sentinel == nil {
		return nil
	}
	return &api.SentinelPatch{Name: &sentinel.Name, Username: &sentinel.Username, Password: &sentinel.Password}
}

// patchSentinel returns a cluster's Sentinel with a patch applied, and checks the result.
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
	if check.Assign(&sentinel.Name, patch.Name); sentinel.Name == "" {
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

func presentSentinel(c store.Cluster) *api.Sentinel {
	if c.Sentinel == nil {
		return nil
	}
	nodes := make([]api.SentinelNode, len(c.Observed.Sentinels))
	for i, n := range c.Observed.Sentinels {
		nodes[i] = api.SentinelNode{Addr: n.Addr, Problem: n.Problem}
	}
	return &api.Sentinel{Name: c.Sentinel.Name, Username: c.Sentinel.Username, Nodes: nodes}
}
