package tenantd_test

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// update polls as a gateway does, and is then forgotten, so that no write waits for it.
func (d *daemon) update(pool string, applied int64) (u snapshot.Update) {
	d.t.Helper()
	path := fmt.Sprintf("%s?gateway=changes&changes=true&pool=%s&applied=%d", snapshot.FeedPath, pool, applied)
	devtest.Check(d.t, api.Client{URL: d.URL, Token: gatewayToken}.Do(d.t.Context(), http.MethodGet, path, nil, &u))
	d.sql(d.postgres(), `DELETE FROM gateways WHERE id = 'changes'`)
	return u
}

func TestChangesLeadToTheSameSnapshotAsAWholeOne(t *testing.T) {
	t.Parallel()
	d, _, _ := twoSites(t)
	d.create(sized(single("bystander"), mib))
	d.must(http.MethodPost, "/v1/pools", raw(`{"name": "apart", "url": "redis://127.0.0.1:1"}`), nil)
	first := d.update(snapshot.DefaultPool, 0).Snapshot
	followed := &first
	for _, step := range []struct{ method, path, body string }{
		{http.MethodPost, "/v1/tenants", `{"name": "new", "team": "shop", "mode": "single", "quota": {"memory_bytes": 1048576}}`},
		{http.MethodPatch, "/v1/tenants/new", `{"policy": {"timeout_ms": 77}}`},
		{http.MethodPost, "/v1/tenants/new/credentials", `{}`},
		{http.MethodPut, "/v1/tenants/new/key-limits", `{"key": "k", "ops_per_second": 1}`},
		{http.MethodDelete, "/v1/tenants/new/key-limits?key=k", `{}`},
		{http.MethodPost, "/v1/faults", `{"kind": "error", "duration_seconds": 600, "tenant": "new"}`},
		{http.MethodPut, "/v1/tenants/new/pools", `{"pools": ["apart"]}`},
		{http.MethodPut, "/v1/tenants/new/pools", `{"pools": ["apart", "default"]}`},
		{http.MethodDelete, "/v1/tenants/new", `{}`},
	} {
		d.must(step.method, step.path, raw(step.body), nil)
		latest := d.update(snapshot.DefaultPool, followed.Version)
		devtest.Equal(t, "whether more than one tenant is named after "+step.path, len(latest.Tenants)+len(latest.GoneTenants) > 1, false)
		next, err := latest.After(followed)
		devtest.Check(t, err)
		if reflect.DeepEqual(sorted(next).Tenants, sorted(followed).Tenants) && len(next.Faults) == len(followed.Faults) {
			t.Errorf("%s %s changed nothing", step.method, step.path)
		}
		sinceFirst := d.update(snapshot.DefaultPool, first.Version)
		leap, err := sinceFirst.After(&first)
		devtest.Check(t, err)
		whole := d.snapshot()
		if followed = next; !reflect.DeepEqual(sorted(next), sorted(&whole)) || !reflect.DeepEqual(sorted(leap), sorted(&whole)) {
			t.Fatalf("after %s %s: got %+v and %+v, want %+v", step.method, step.path, next, leap, whole)
		}
	}
	devtest.Equal(t, "the base for a version that was never on offer", d.update(snapshot.DefaultPool, first.Version-1).Since, 0)
	devtest.Equal(t, "tenants of the other pool", len(d.update("apart", 0).Tenants), 0)
	mentions(t, d.problem("GET "+snapshot.FeedPath+"?gateway=g&applied=0&pool=none", gatewayToken, "", http.StatusUnprocessableEntity), "pool")
}

func sorted(s *snapshot.Snapshot) snapshot.Snapshot {
	return snapshot.Snapshot{
		Version: s.Version, Faults: s.Faults,
		Clusters: slices.SortedFunc(slices.Values(s.Clusters), func(a, b snapshot.Cluster) int { return cmp.Compare(a.Name, b.Name) }),
		Tenants:  slices.SortedFunc(slices.Values(s.Tenants), func(a, b snapshot.Tenant) int { return cmp.Compare(a.ID, b.ID) }),
	}
}
