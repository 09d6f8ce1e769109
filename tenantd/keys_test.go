package tenantd_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

const (
	binaryKey  = "\xff\x00 +&%\x1b[2J"
	controlKey = "é\x00\x1b[2J"
)

func TestHotKeysAreMergedRankedAndForgotten(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	conn := d.postgres()
	hot := func(name string, ops, bytes float64) usage.HotKey {
		return usage.HotKey{Key: usage.KeyOf(0, name), OpsPerSecond: ops, BytesPerSecond: bytes}
	}
	report := func(gateway string, keys ...usage.HotKey) {
		d.report(gateway, usage.Tenant{ID: id, Seconds: 1, Counts: usage.Counts{Operations: 5000, SentBytes: 500_000}, HotKeys: keys})
		d.dateReports(conn, -time.Minute)
	}
	listed := func(keys api.Page[api.HotKey], err error) (text string) {
		devtest.Check(t, err)
		for _, k := range keys.Items {
			text += fmt.Sprintf("%s=%v,%v;", k.Name(), k.OpsPerSecond, k.BytesPerSecond)
		}
		return text
	}
	report("a", hot(controlKey, 60, 10), hot("local", 99, 9999), hot(binaryKey, 1, 50_000), hot("top", 900, 20))
	report("b", hot(controlKey, 60, 30))
	devtest.Equal(t, "by operations", listed(d.ListHotKeys(t.Context(), "cart", api.HotKeysRequest{})), "top=900,20;"+controlKey+"=120,40;"+binaryKey+"=1,50000;")
	devtest.Equal(t, "by bytes", listed(d.ListHotKeys(t.Context(), "cart", api.HotKeysRequest{By: api.ByBytes})), binaryKey+"=1,50000;"+controlKey+"=120,40;top=900,20;")
	report("a", hot("top", 800, 20))
	devtest.Equal(t, "after a later report", listed(d.ListHotKeys(t.Context(), "cart", api.HotKeysRequest{})), "top=800,20;")
	d.dateReports(conn, 6*time.Second)
	devtest.Equal(t, "after silence", listed(d.ListHotKeys(t.Context(), "cart", api.HotKeysRequest{})), "")
	d.refuses(http.MethodGet, "/v1/tenants/cart/hot-keys?by=size", nil, http.StatusUnprocessableEntity, "query.by")
}

func TestBigKeysAreThoseOfTheLatestReading(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	long := strings.Repeat("k", usage.MaxKeyBytes+1)
	d.report("a", usage.Tenant{ID: id, Memory: &usage.Memory{MeasuredAt: time.Now(), BigKeys: []usage.BigKey{
		{Key: usage.KeyOf(0, binaryKey), Bytes: 9}, {Key: usage.KeyOf(0, long), Bytes: 8},
	}}})
	d.report("a", usage.Tenant{ID: id})
	keys, err := d.ListBigKeys(t.Context(), "cart")
	devtest.Check(t, err)
	if len(keys.Items) != 2 || keys.Items[0].Name() != binaryKey || keys.Items[0].Bytes != 9 || keys.Items[1].Text != long[1:] || !keys.Items[1].Cut {
		t.Errorf("got %+v", keys)
	}
}

func TestKeyLimitsReachTheSnapshotAndAreBounded(t *testing.T) {
	t.Parallel()
	const path = "/v1/tenants/cart/key-limits"
	d, _ := withTenant(t)
	ctx := t.Context()
	for _, key := range []string{"", binaryKey, controlKey} {
		devtest.LimitKey(t, d.Client, "cart", key, 5)
		devtest.LimitKey(t, d.Client, "cart", key, 0)
		devtest.Equal(t, "the snapshot's limits", fmt.Sprint(d.served("cart").KeyLimits), fmt.Sprint([]snapshot.KeyLimit{{Key: []byte(key)}}))
		var page api.Page[api.KeyLimit]
		d.must(http.MethodGet, path, nil, &page)
		devtest.Equal(t, "the listed key", page.Items[0].Name(), key)
		devtest.Check(t, d.DeleteKeyLimit(ctx, "cart", api.KeyRequest{Key: key}))
		devtest.Equal(t, "a second delete", api.Status(d.DeleteKeyLimit(ctx, "cart", api.KeyRequest{Key: key})), http.StatusNotFound)
	}
	for body, word := range map[string]string{
		`{"ops_per_second": 1}`:                                   "either key or key_base64",
		`{"key": "a", "key_base64": "YQ==", "ops_per_second": 1}`: "either key or key_base64",
		`{"key_base64": "!", "ops_per_second": 1}`:                "body.key_base64",
		`{"key": "a"}`:                       "body.ops_per_second",
		`{"key": "a", "ops_per_second": -1}`: "body.ops_per_second",
		`{"key": "` + strings.Repeat("k", 1025) + `", "ops_per_second": 1}`: "at most 1024",
	} {
		d.refuses(http.MethodPut, path, raw(body), http.StatusUnprocessableEntity, word)
	}
	for i := range snapshot.MaxKeyLimits {
		devtest.LimitKey(t, d.Client, "cart", fmt.Sprint(i), 1)
	}
	d.refuses(http.MethodPut, path, raw(`{"key": "more", "ops_per_second": 1}`), http.StatusConflict, "delete one first")
	d.must(http.MethodPut, path, raw(`{"key": "0", "ops_per_second": 7}`), nil)
	devtest.Equal(t, "the replaced limit", d.served("cart").KeyLimits[0].OpsPerSecond, 7)
	d.remove("cart", "deleted")
}
