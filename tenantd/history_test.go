package tenantd_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

const day = 24 * time.Hour

func historyPath(from time.Time, step string) string {
	return "/v1/tenants/cart/usage/history?from=" + from.UTC().Format(time.RFC3339) + "&step=" + step
}

func TestHistoryIsRolledUpWithoutLossAndOutlastsItsTenant(t *testing.T) {
	t.Parallel()
	d, id := withTenant(t)
	d.peer()
	conn := d.postgres()
	counts := usage.Counts{Operations: 10, Hits: 1}
	counts.Errors[usage.HotKeyLimit] = 2
	big := []usage.BigKey{{Key: usage.KeyOf(0, "private")}}
	d.report("a", usage.Tenant{ID: id, Counts: counts, Memory: &usage.Memory{Bytes: 700, Keys: 7, MeasuredAt: time.Now(), BigKeys: big}})
	var h api.History
	d.must(http.MethodGet, "/v1/tenants/cart/usage/history", nil, &h)
	if h.StepSeconds != 60 || len(h.Items) != 1 || h.Items[0].Operations != 10 || h.Items[0].PeakMemoryBytes != 700 {
		t.Fatalf("the last hour is %+v", h)
	}

	// Two hours of minutes at the start of each of three days.
	today := time.Now().Truncate(day)
	d.sql(conn, `
		INSERT INTO usage_history SELECT tenant_id, midnight + i * width, width, operations, received_bytes, sent_bytes,
			hits, misses, evictions, refusals, latency, i, peak_keys
		FROM usage_history, unnest($1::timestamptz[]) AS midnight, generate_series(0, 119) AS i`,
		[]time.Time{today.Add(-5 * day), today.Add(-50 * day), today.Add(-500 * day)})
	// The test's own reports are taken together, since a new minute can begin between them.
	const rows = `SELECT string_agg(operations::text, ' ' ORDER BY start) FROM (
		SELECT least(start, now() - interval '1 day') AS start, sum(operations) AS operations FROM usage_history GROUP BY 1) AS steps`
	d.awaitRow(conn, rows, "1200 600 600 10")
	steps := func(from time.Time, step string) (text string) {
		var h api.History
		d.must(http.MethodGet, historyPath(from, step), nil, &h)
		for _, p := range h.Items {
			text += fmt.Sprintf("%d,%d,%d ", p.Operations, p.Refusals["hot_key"], p.PeakMemoryBytes)
		}
		return text
	}
	devtest.Equal(t, "by the hour", steps(today.Add(-6*day), ""), "600,120,59 600,120,119 10,2,700 ")
	devtest.Equal(t, "by the day", steps(today.Add(-600*day), "24h"), "1200,240,119 1200,240,119 10,2,700 ")
	for path, word := range map[string]string{
		historyPath(today.Add(-3*day), "5m"):             "kept by the hour",
		historyPath(today.Add(-40*day), "1h"):            "kept by the day",
		historyPath(time.Now().Add(-40*time.Hour), "1m"): "steps apart",
		historyPath(today, "90s"):                        "whole minutes",
		historyPath(today.Add(3*day), ""):                "before to",
		"/v1/tenants/cart/usage/history?to=monday":       "query.to",
	} {
		d.refuses(http.MethodGet, path, nil, http.StatusUnprocessableEntity, word)
	}

	d.remove("cart", "deleted")
	d.report("a", usage.Tenant{ID: id, Counts: counts}) // its last second counts, and nothing after a minute
	d.sql(conn, `UPDATE reservations SET until = until - interval '1 minute'`)
	d.report("a", usage.Tenant{ID: id, Counts: counts})
	d.dateReports(conn, 2*time.Minute)
	d.awaitRow(conn, `SELECT concat_ws(' ', team, tenant, operations, memory, (SELECT count(*) FROM usage_recent)) FROM usage_totals`, "shop cart 20 0")
	d.awaitRow(conn, rows, "1200 600 600 20")
	d.create(single("cart"))
	devtest.Equal(t, "the history of a namesake", steps(today.Add(-600*day), ""), "")
}
