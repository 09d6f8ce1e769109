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
	SnapshotVersion, SnapshotSaved, LastPoll, Tenants, UnservedTenants prometheus.Gauge
	FailedPolls, FailedSignIns                                         prometheus.Counter
	// Closed counts client connections by the reason that they ended.
	Closed *prometheus.CounterVec
}

// New registers a gateway's metrics.
func New(registry prometheus.Registerer) *Gateway {
	with := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: Prefix + name, Help: help}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: Prefix + name, Help: help})
	}
	return &Gateway{
		SnapshotVersion: gauge("snapshot_version", "Version of the snapshot being served, or 0 before the first."),
		SnapshotSaved:   gauge("snapshot_saved", "Whether the snapshot is on disk, to restart from."),
		LastPoll:        gauge("snapshot_confirmed_timestamp_seconds", "When a tenantd last answered a poll, or 0 if none has."),
		Tenants:         gauge("tenants", "Tenants being served."),
		UnservedTenants: gauge("unserved_tenants", "Tenants whose entry in the snapshot is unusable."),
		FailedPolls:     counters("snapshot_poll_failures_total", "Polls for a snapshot that failed.").WithLabelValues(),
		FailedSignIns:   counters("failed_sign_ins_total", "Sign-ins with a wrong name or secret.").WithLabelValues(),
		Closed:          counters("connections_closed_total", "Client connections that ended.", "reason"),
	}
}
