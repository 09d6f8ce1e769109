package tenantd_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

func TestRecordsOfCommandsAreBoundedAndGoWithTheirTenant(t *testing.T) {
	t.Parallel()
	d, cart := withTenant(t)
	conn := d.postgres()
	sender := func(name string, port int) usage.Sender {
		return usage.Sender{Address: fmt.Sprint("10.0.0.1:", port), Name: name}
	}
	flush := func(from usage.Sender) usage.Flush {
		return usage.Flush{At: time.Now(), Command: "flushdb", Count: 1, Sender: from}
	}
	d.report("g", usage.Tenant{ID: cart, Flushes: []usage.Flush{flush(sender("once", 1))}, MoreFlushes: 5})
	const reports = 20
	for i := range reports {
		news := usage.Tenant{ID: cart, Slow: slices.Repeat([]usage.Slow{{At: time.Now(), Command: "sort"}}, usage.MaxSlow)}
		news.Refused = []usage.Refused{{Command: "get", Reason: "hot_key", Count: 1, Senders: []usage.Sender{sender("same", i), sender(fmt.Sprint("c", i), 1)}}}
		for port := range 30 {
			news.Flushes = append(news.Flushes, flush(sender("loop", port)))
		}
		for j := range usage.MaxRefused - 1 {
			news.Refused = append(news.Refused, usage.Refused{Command: fmt.Sprint("c", i, "-", j), Reason: "of_a_later_release", Count: 1})
		}
		d.report("g", news)
	}
	const rows = `SELECT concat_ws(' ', (SELECT count(*) FROM flushes), (SELECT count(*) FROM flush_totals), (SELECT count(*) FROM slow_senders), (SELECT count(*) FROM command_errors))`
	d.awaitRow(conn, rows, "101 1 512 100")

	var flushes api.Flushes
	d.must(http.MethodGet, "/v1/tenants/cart/flushes", nil, &flushes)
	devtest.Equal(t, "the oldest flush", flushes.Items[store.MaxAlikeFlushes].Client.Name, "once")
	devtest.Equal(t, "omitted", flushes.Omitted, int64(5+30*reports-store.MaxAlikeFlushes))
	var refused api.Newest[api.RefusedCommand]
	d.must(http.MethodGet, "/v1/tenants/cart/refused-commands", nil, &refused)
	get := refused.Items[0]
	same := slices.DeleteFunc(slices.Clone(get.Clients), func(s api.Sender) bool { return s.Name != "same" })
	devtest.Equal(t, "the refusals", fmt.Sprintln(refused.Cut, get.Count, len(get.Clients), get.ClientsCut, len(same), same[0].Address), "true 20 10 true 1 10.0.0.1:19\n")

	d.remove("cart", "deleted")
	d.awaitRow(conn, rows, "0 0 0 0")
}
