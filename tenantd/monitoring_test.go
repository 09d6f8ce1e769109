package tenantd_test

import (
	"net/http"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestMetricsHaveAnAddressOfTheirOwn(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace(), solo(t, devstack.ClusterOptions{}))
	d.create(single("cart"))
	mentions(t, d.metrics(), `team="shop",tenant="cart"`)
	for _, token := range []string{"", adminToken} {
		hides(t, d.problem("GET /metrics", token, "", http.StatusNotFound), "cart")
	}
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		for path, status := range map[string]int{"/healthz": 0, "/readyz": 0, "/v1/teams": http.StatusNotFound} {
			devtest.Equal(t, "the error status of "+method+" "+path, api.Status(d.monitoring.Do(t.Context(), method, path, nil, nil)), status)
		}
	}
}
