package feed

import (
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

func (f *Feed) cluster(c store.Cluster, load store.Load, lends bool) snapshot.Cluster {
	booked := c.ForPlanning(load)
	entry := snapshot.Cluster{
		Name: c.Name, Kind: c.Kind, Addrs: c.Observed.Addrs(), TLS: c.TLS, Hostnames: c.Observed.Hostnames,
		Gateway: f.keyring.Gateway(c), Headroom: booked.Headroom(), OverflowBytes: booked.Overflow(), Lends: lends,
	}
	if c.External() {
		entry.ClusterMode, entry.Headroom, entry.Lends = c.Observed.ClusterMode, 0, false
	}
	if c.Sentinel != nil {
		entry.Sentinel = &snapshot.Sentinel{Name: c.Sentinel.Name, Addrs: c.Addrs}
	}
	for _, label := range c.Labels {
		entry.Nodes = append(entry.Nodes, snapshot.NodeLabel(label))
	}
	return entry
}
