package service

import (
	"cmp"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// NewSentinel says that Sentinels choose a standalone cluster's primary.
type NewSentinel struct {
	Name     string `json:"name" doc:"The name under which they monitor the primary."`
	Username string `json:"username,omitempty" doc:"A user that has +@all on every Sentinel, if not default."`
	Password string `json:"password,omitempty" writeOnly:"true"`
}

// SentinelPatch changes the fields that it gives.
type SentinelPatch struct {
	Name     *string `json:"name,omitempty" doc:"An empty name ends the use of Sentinel. addrs must then be nodes."`
	Username *string `json:"username,omitempty"`
	Password *string `json:"password,omitempty" writeOnly:"true"`
}

// Sentinel is how a cluster's Sentinels are asked. It never includes the password.
type Sentinel struct {
	Name     string         `json:"name"`
	Username string         `json:"username"`
	Nodes    []SentinelNode `json:"nodes" nullable:"false"`
}

// SentinelNode is one Sentinel.
type SentinelNode struct {
	Addr    string `json:"addr"`
	Problem string `json:"problem,omitempty" doc:"Why tenantd cannot manage it."`
}

func (n *NewSentinel) patch() *SentinelPatch {
	if n == nil {
		return nil
	}
	return &SentinelPatch{&n.Name, &n.Username, &n.Password}
}

// patchSentinel returns a cluster's Sentinel with a patch applied, and checks the result.
func (s *Service) patchSentinel(c *checker, cluster store.Cluster, patch *SentinelPatch) *store.Sentinel {
	if patch == nil {
		return cluster.Sentinel
	}
	if patch.Name != nil && *patch.Name == "" && patch.Username == nil && patch.Password == nil {
		return nil
	}
	if cluster.Kind == snapshot.KindCluster {
		c.fail("sentinel", "is only for kind standalone; nodes in cluster mode fail over by themselves")
	} else if cluster.External() {
		c.fail("sentinel", "is only for kind standalone; give the addresses of an external cluster's nodes")
	}
	sentinel := store.Sentinel{SealedPassword: s.Keyring.SealSentinelPassword(cluster.Name, "")}
	assign(&sentinel, cluster.Sentinel)
	if assign(&sentinel.Name, patch.Name); sentinel.Name == "" {
		c.fail("sentinel.name", "must be the name under which the Sentinels monitor the primary")
	}
	c.word("sentinel.name", sentinel.Name)
	assign(&sentinel.Username, patch.Username)
	sentinel.Username = cmp.Or(sentinel.Username, "default")
	c.word("sentinel.username", sentinel.Username)
	if patch.Password != nil {
		sentinel.SealedPassword = s.Keyring.SealSentinelPassword(cluster.Name, *patch.Password)
	}
	return &sentinel
}

func presentSentinel(c store.Cluster) *Sentinel {
	if c.Sentinel == nil {
		return nil
	}
	nodes := make([]SentinelNode, len(c.Observed.Sentinels))
	for i, n := range c.Observed.Sentinels {
		nodes[i] = SentinelNode{n.Addr, n.Problem}
	}
	return &Sentinel{c.Sentinel.Name, c.Sentinel.Username, nodes}
}
