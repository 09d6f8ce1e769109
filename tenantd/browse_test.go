package tenantd_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestAValueIsCutAtWholeItemsAndSaysSo(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	d, node := start(t, usualPace(), c), c.Nodes()[0]
	db := d.create(single("cart")).Placement.Databases[0].Number
	run(t, node, db, "EVAL", `
		local wide = {}
		for i = 1, 1500 do
			redis.call('RPUSH', 'list', i) redis.call('SADD', 'set', 'm' .. i) redis.call('HSET', 'hash', i, i) redis.call('ZADD', 'zset', i, i)
			if i <= 60 then redis.call('XADD', 'stream', i .. '-0', 'a', 1, 'b', 2, 'c', 3) end
			if i <= 30 then redis.call('XADD', 'short', i .. '-0', 'a', 1, 'b', 2, 'c', 3) end
			if i <= 300 then wide[i] = i end
		end
		redis.call('XADD', 'wide', '1-0', unpack(wide)) return 1`, "0")
	run(t, node, db, "SET", "string", strings.Repeat("v", 5000))
	run(t, node, db, "SET", "empty", "")
	run(t, node, db, "HSET", "long", "f", strings.Repeat("v", 5000))
	run(t, node, db, "RPUSH", "huge", strings.Repeat("v", 5*mib))
	for key, want := range map[string]string{
		"stream": "99 33 Showing the first 33 of 60 entries.",
		"short":  "90 30 ",
		"wide":   "100 0 Showing only the first 100 fields of entry 1 of 1.",
		"list":   "100 100 Showing the first 100 of 1,500 elements.",
		"set":    "100 100 Showing 100 of 1,500 members, in no order.",
		"hash":   "100 100 Showing 100 of 1,500 fields, in no order.",
		"zset":   "100 100 Showing the first 100 of 1,500 members.",
		"string": "1 4096 Showing the first 4,096 of 5,000 bytes.",
		"empty":  "1 0 ",
		"long":   "1 1 Text longer than 4 KiB is cut there.",
		"huge":   "0 0 Showing 0 of 1 elements, since they are too large.",
	} {
		var value api.KeyValue
		d.must(http.MethodGet, "/v1/tenants/cart/keys/value?key="+key, nil, &value)
		devtest.Equal(t, key, fmt.Sprintf("%d %d %s", len(value.Elements), value.Shown, value.Note), want)
	}
}

func TestASearchGoesOnPastKeysThatDoNotMatchAndSaysHowFarItIs(t *testing.T) {
	t.Parallel()
	const keys = 30_000
	c := solo(t, devstack.ClusterOptions{})
	d, node := start(t, usualPace(), c), c.Nodes()[0]
	db := d.create(single("cart")).Placement.Databases[0].Number
	run(t, node, db, "EVAL", `for i = 1, ARGV[1] do redis.call('SET', 'key:' .. i, 1) end redis.call('SET', 'rare:1', 1) return 1`, "0", strconv.Itoa(keys))
	search := func(pattern string) (pages []api.KeyPage) {
		for next := ""; pages == nil || next != ""; next = pages[len(pages)-1].Next {
			pages = append(pages, api.KeyPage{})
			took := timed(func() {
				d.must(http.MethodGet, "/v1/tenants/cart/keys?match="+pattern+"&cursor="+next, nil, &pages[len(pages)-1])
			})
			if page := pages[len(pages)-1]; page.Next != "" && len(page.Items) < 50 && took.Seconds() < 5 {
				t.Fatalf("a page of %s ended with %d keys after only %s", pattern, len(page.Items), took)
			}
		}
		return pages
	}
	found := 0
	for _, page := range search("rare:*") {
		found += len(page.Items)
	}
	devtest.Equal(t, "rare keys", found, 1)

	found = 0
	for _, page := range search("*00") {
		// One key in 100 matches, so the keys found tell the true share.
		found += len(page.Items)
		if truth := 100 * found / (keys / 100); page.SearchedPercent < truth-20 || page.SearchedPercent > truth+20 || (page.SearchedPercent == 100) != (page.Next == "") {
			t.Errorf("after %d%% of the matches, it has searched %d%%, and next is %q", truth, page.SearchedPercent, page.Next)
		}
	}
	devtest.Equal(t, "keys that end in 00", found, keys/100)
	d.refuses(http.MethodGet, "/v1/tenants/cart/keys?match=*a*a*a*a*", nil, http.StatusUnprocessableEntity, "5 stars", "at most 4")
}
