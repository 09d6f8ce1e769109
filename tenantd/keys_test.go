package tenantd_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/rest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

const (
	binaryKey  = "\xff\x00 +&%\x1b[2J"
	controlKey = "é\x00\x1b[2J"
)

func exact(k rest.KeyName) string { return cmp.Or(string(k.KeyBase64), k.Key) }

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
	listed := func(keys []rest.HotKey, err error) (text string) {
		devtest.Check(t, err)
		for _, k := range keys {
			text += fmt.Sprintf("%s=%v,%v;", exact(k.KeyName), k.OpsPerSecond, k.BytesPerSecond)
		}
		return text
	}
	report("a", hot(controlKey, 60, 10), hot("local", 99, 9999), hot(binaryKey, 1, 50_000), hot("top", 900, 20))
	report("b", hot(controlKey, 60, 30))
	equal(t, "by operations", listed(d.HotKeys(t.Context(), "cart")), "top=900,20;"+controlKey+"=120,40;"+binaryKey+"=1,50000;")
	equal(t, "by bytes", listed(d.HotKeysByBytes(t.Context(), "cart")), binaryKey+"=1,50000;"+controlKey+"=120,40;top=900,20;")
	report("a", hot("top", 800, 20))
	equal(t, "after a later report", listed(d.HotKeys(t.Context(), "cart")), "top=800,20;")
	d.dateReports(conn, 6*time.Second)
	equal(t, "after silence", listed(d.HotKeys(t.Context(), "cart")), "")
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
	keys, err := d.BigKeys(t.Context(), "cart")
	devtest.Check(t, err)
	if len(keys) != 2 || exact(keys[0].KeyName) != binaryKey || keys[0].Bytes != 9 || keys[1].Key != long[1:] || !keys[1].KeyCut {
		t.Errorf("got %+v", keys)
	}
}

func TestKeyLimitsReachTheSnapshotAndAreBounded(t *testing.T) {
	t.Parallel()
	const path = "/v1/tenants/cart/key-limits"
	d, _ := withTenant(t)
	ctx := t.Context()
	for _, key := range []string{"", binaryKey, controlKey} {
		devtest.Check(t, d.PutKeyLimit(ctx, "cart", key, 5))
		devtest.Check(t, d.PutKeyLimit(ctx, "cart", key, 0))
		equal(t, "the snapshot's limits", fmt.Sprint(d.served("cart").KeyLimits), fmt.Sprint([]snapshot.KeyLimit{{Key: []byte(key)}}))
		var page api.Page[api.KeyLimit]
		d.must(http.MethodGet, path, nil, &page)
		equal(t, "the listed key", page.Items[0].Name(), key)
		devtest.Check(t, d.DeleteKeyLimit(ctx, "cart", key))
		equal(t, "a second delete", rest.Status(d.DeleteKeyLimit(ctx, "cart", key)), http.StatusNotFound)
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
		devtest.Check(t, d.PutKeyLimit(ctx, "cart", fmt.Sprint(i), 1))
	}
	d.refuses(http.MethodPut, path, raw(`{"key": "more", "ops_per_second": 1}`), http.StatusConflict, "delete one first")
	d.must(http.MethodPut, path, raw(`{"key": "0", "ops_per_second": 7}`), nil)
	equal(t, "the replaced limit", d.served("cart").KeyLimits[0].OpsPerSecond, 7)
	d.remove("cart", "deleted")
}
