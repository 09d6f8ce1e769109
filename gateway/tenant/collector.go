package tenant

import (
	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/gateway/metrics"
)

// collector reads gauges from the directory when metrics are scraped.
type collector struct {
	directory                     *Directory
	connections, nodes, dedicated *prometheus.Desc
}

// Collector returns the metrics of the directory's backend connections.
func (d *Directory) Collector() prometheus.Collector {
	describe := func(name, help, label string) *prometheus.Desc {
		return prometheus.NewDesc(metrics.Prefix+name, help, []string{label}, nil)
	}
	return &collector{
		directory:   d,
		connections: describe("backend_connections", "Open connections to a cluster's nodes.", "cluster"),
		nodes:       describe("cluster_primaries", "Primaries that own slots in the gateway's view.", "cluster"),
		dedicated:   describe("dedicated_connections", "Backend connections that serve one client, or are kept to.", "tenant"),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.connections
	out <- c.nodes
	out <- c.dedicated
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	serving := c.directory.serving.Load()
	if serving == nil {
		return
	}
	gauge := func(desc *prometheus.Desc, value int64, label string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), label)
	}
	for name, cluster := range serving.clusters {
		gauge(c.connections, cluster.Connections(), name)
		gauge(c.nodes, int64(len(cluster.Topology().Primaries)), name)
	}
	for _, t := range serving.tenants {
		gauge(c.dedicated, t.dedicated.Used(), t.Config().Name)
	}
}
