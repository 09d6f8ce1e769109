package rest

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"example.com/leasehold/tenantd/store"
)

// Monitoring returns the handler for metrics and health checks. It asks for no token, and
// metrics name every tenant, team and node, so it must not share an address with New.
func Monitoring(config Config) http.Handler {
	s, router := &server{Config: config}, http.NewServeMux()
	router.Handle("GET /metrics", promhttp.HandlerFor(config.Metrics, promhttp.HandlerOpts{}))
	router.HandleFunc("GET /healthz", serveOK)
	router.HandleFunc("GET /readyz", s.serveReady)
	return router
}

// whyNotReady is for anybody to read, so it does not quote err.
func whyNotReady(err error) string {
	if store.ReadOnly(err) {
		return store.ErrReadOnly.Error()
	}
	return registryAway
}
