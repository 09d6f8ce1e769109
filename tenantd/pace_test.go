package tenantd_test

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// scanCounts returns the COUNT of each SCAN that a node runs during some work, in order.
func scanCounts(t *testing.T, node *devstack.Node, work func()) (counts []int) {
	t.Helper()
	run(t, node, 0, "CONFIG", "SET", "commandlog-execution-slower-than", "0", "commandlog-slow-execution-max-len", "100000")
	run(t, node, 0, "COMMANDLOG", "RESET", "slow")
	work()
	entries, err := run(t, node, 0, "COMMANDLOG", "GET", "-1", "slow").ToArray()
	devtest.Check(t, err)
	for _, entry := range slices.Backward(entries) {
		fields, err := entry.ToArray()
		devtest.Check(t, err)
		words, err := fields[3].AsStrSlice()
		devtest.Check(t, err)
		if words[0] == "SCAN" {
			count, err := strconv.Atoi(words[len(words)-1])
			devtest.Check(t, err)
			counts = append(counts, count)
		}
	}
	return counts
}

func TestBrowsingAndWipingTakeSmallStepsThroughCostlyKeys(t *testing.T) {
	t.Parallel()
	const keys = 200
	c := solo(t, devstack.ClusterOptions{})
	d, node := start(t, usualPace(), c), c.Nodes()[0]
	db := d.create(single("cart")).Placement.Databases[0].Number
	stem := strings.Repeat("a", 2048)
	for i := range keys {
		run(t, node, db, "SET", stem+strconv.Itoa(i), "v")
	}
	run(t, node, db, "RPUSH", "huge", strings.Repeat("v", 5*mib))

	var value api.KeyValue
	d.must(http.MethodGet, "/v1/tenants/cart/keys/value?key=huge", nil, &value)
	if value.Length != 1 || len(value.Elements) > 0 || devtest.Calls(t, "lrange", node) > 0 {
		t.Errorf("a list of one huge element has length %d, and was read", value.Length)
	}

	found := 0
	counts := scanCounts(t, node, func() {
		for page := (api.Page[api.StoredKey]{Next: "0-0"}); page.Next != ""; found += len(page.Items) {
			query := url.Values{"match": {"*" + stem[:250] + "7"}, "cursor": {page.Next}}
			page = api.Page[api.StoredKey]{}
			d.must(http.MethodGet, "/v1/tenants/cart/keys?"+query.Encode(), nil, &page)
		}
	})
	devtest.Equal(t, "keys found", found, 1)
	devtest.Equal(t, "the most keys that a long pattern was tried on at once", slices.Max(counts), 1)

	counts = scanCounts(t, node, func() {
		d.must(http.MethodDelete, "/v1/tenants/cart", nil, nil)
		d.awaitGone("cart")
	})
	devtest.Equal(t, "the keys in the first step of a wipe", counts[0], 10)
	devtest.Equal(t, "keys left", keyCount(t, db, node), 0)
}
