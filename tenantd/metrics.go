package tenantd

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/leasehold/tenantd/service"
)

const scrapeTimeout = 2 * time.Second

// fleetCollector reports on every cluster from the registry, so that all
// tenantds give the same figures.
type fleetCollector struct {
	service                                      *service.Service
	up, capacity, reserved, tenants, unreachable *prometheus.Desc
}

func newFleetCollector(s *service.Service) fleetCollector {
	perCluster := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("leasehold_cluster_"+name, help, []string{"cluster"}, nil)
	}
	return fleetCollector{
		service:     s,
		up:          prometheus.NewDesc("leasehold_tenantd_registry_up", "Whether the registry answered this scrape.", nil, nil),
		capacity:    perCluster("capacity_bytes", "Memory quota that the cluster can hold."),
		reserved:    perCluster("reserved_bytes", "Memory quota reserved on the cluster."),
		tenants:     perCluster("tenants", "Tenants with a database on the cluster."),
		unreachable: perCluster("unreachable_nodes", "Nodes that tenantd cannot manage."),
	}
}

func (f fleetCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{f.up, f.capacity, f.reserved, f.tenants, f.unreachable} {
		out <- desc
	}
}

func (f fleetCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for request := (service.PageRequest{Limit: service.MaxPageSize}); ; {
		page, err := f.service.Clusters(ctx, request)
		if err != nil {
			gauge(f.up, 0)
			return
		}
		for _, c := range page.Items {
			var unreachable int64
			for _, node := range c.Nodes {
				if node.Problem != "" {
					unreachable++
				}
			}
			gauge(f.capacity, c.CapacityBytes, c.Name)
			gauge(f.reserved, c.ReservedBytes, c.Name)
			gauge(f.tenants, int64(c.Tenants), c.Name)
			gauge(f.unreachable, unreachable, c.Name)
		}
		if request.Cursor = page.Next; page.Next == "" {
			gauge(f.up, 1)
			return
		}
	}
}
