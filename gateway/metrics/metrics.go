// Package metrics names what a gateway counts. No label holds a key, or any
// other text that a client chooses.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Prefix starts the name of every metric.
const Prefix = "leasehold_gateway_"

// Gateway holds one gateway's metrics.
type Gateway struct {
	SnapshotVersion prometheus.Gauge
	FailedSignIns   prometheus.Counter
	// Closed counts client connections by the reason that they ended.
	Closed *prometheus.CounterVec
}

// New registers a gateway's metrics.
func New(registry prometheus.Registerer) *Gateway {
	with := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: Prefix + name, Help: help}, labels)
	}
	return &Gateway{
		SnapshotVersion: with.NewGauge(prometheus.GaugeOpts{
			Name: Prefix + "snapshot_version", Help: "Version of the snapshot being served, or 0 before the first.",
		}),
		FailedSignIns: counters("failed_sign_ins_total", "Sign-ins with a wrong name or secret.").WithLabelValues(),
		Closed:        counters("connections_closed_total", "Client connections that ended.", "reason"),
	}
}
