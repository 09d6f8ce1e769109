// Package metrics names what a gateway counts. No label holds a key, or any
// other text that a client chooses.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"example.com/leasehold/gateway/resp"
)

// Prefix starts the name of every metric.
const Prefix = "leasehold_gateway_"

// Gateway holds one gateway's metrics.
type Gateway struct {
	SnapshotVersion prometheus.Gauge
	FailedSignIns   prometheus.Counter
	// Closed counts client connections by the reason that they ended.
	Closed *prometheus.CounterVec

	commands, resent, errors *prometheus.CounterVec
	connections              *prometheus.GaugeVec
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
		commands:      counters("commands_total", "Commands read from clients.", "tenant"),
		resent:        counters("resent_total", "Commands sent again because a node redirected or deferred them.", "tenant"),
		errors:        counters("errors_total", "Error replies, by their first word.", "tenant", "code"),
		connections: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: Prefix + "connections", Help: "Client connections that are signed in.",
		}, []string{"tenant"}),
	}
}

// Tenant holds one tenant's series.
type Tenant struct {
	Tally
	Commands, Resent prometheus.Counter
	Connections      prometheus.Gauge

	errors   *prometheus.CounterVec
	believed *rate.Limiter
}

// Tenant creates the series of a tenant.
func (g *Gateway) Tenant(name string) *Tenant {
	return &Tenant{
		Commands:    g.commands.WithLabelValues(name),
		Resent:      g.resent.WithLabelValues(name),
		Connections: g.connections.WithLabelValues(name),
		errors:      g.errors.MustCurryWith(prometheus.Labels{"tenant": name}),
		believed:    rate.NewLimiter(believedPerSecond, believedAtOnce),
	}
}

// Forget removes the series of a tenant that is gone.
func (g *Gateway) Forget(name string) {
	labels := prometheus.Labels{"tenant": name}
	for _, vec := range []*prometheus.CounterVec{g.commands, g.resent, g.errors} {
		vec.DeletePartialMatch(labels)
	}
	g.connections.Delete(labels)
}

// CountError counts an error reply. A script can make up codes, so those that
// are not listed count as "other".
func (t *Tenant) CountError(reply []byte) {
	code := string(resp.ErrorCode(reply))
	switch code {
	case "ERR", "WRONGTYPE", "NOPERM", "NOSCRIPT", "EXECABORT", "CROSSSLOT", "OOM", "THROTTLED", "UNAVAILABLE", "TIMEOUT":
	default:
		code = "other"
	}
	t.errors.WithLabelValues(code).Inc()
}
