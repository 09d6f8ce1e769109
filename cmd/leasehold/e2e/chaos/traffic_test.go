package chaos

import (
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestTheChecksRefuseWrongAndForeignReplies(t *testing.T) {
	c := &Client{Load: Load{Tenant: api.CreatedTenant{Tenant: api.Tenant{Name: "ours"}}, Tag: "a"}, possible: make(map[int]bool)}
	for round, reply := range []wire.Value{{Kind: '+', Text: "OK"}, {Kind: '+', Text: "OK"}, {Kind: '-', Text: "TIMEOUT x"}, {Kind: '-', Text: "UNAVAILABLE x"}} {
		if err := c.checkSet(round+1, reply); err != nil {
			t.Fatal(err)
		}
	}
	for text, right := range map[string]bool{
		"ours a@0 1 ": false, "ours a@0 2 ": true, "ours a@0 3 ": true, "ours a@0 4 ": false, "ours b@0 2 ": false, "ours a@1 2 ": false, "theirs a@0 2 ": false,
	} {
		if err := c.checkValue(wire.Value{Kind: '$', Text: text}); (err == nil) != right {
			t.Errorf("value %q: got %v", text, err)
		}
	}
	for text, right := range map[string]bool{"5": false, "6": true, "7": true, "8": false} {
		c.counted, c.unsure = 5, 1
		if err := c.checkCount(wire.Value{Kind: ':', Text: text}); (err == nil) != right {
			t.Errorf("count %s: got %v", text, err)
		}
	}
}
