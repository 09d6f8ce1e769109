package keyspace

import (
	"strconv"
	"strings"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// Count is what one of a tenant's databases holds.
type Count struct {
	Keys, Expiring, WithExpiringFields float64
	// LifeMS is about the sum of the expiring keys' times to live.
	LifeMS float64
}

// CountKeys returns the Count of each database that holds keys, by index, or an error reply. Strays count too. The
// router must be signed in as the gateway user. INFO keyspace lists every tenant's databases and so can be slow,
// which is why each node is a step of its own.
func CountKeys(router *route.Router) (counts map[int]Count, failed []byte) {
	calls, failed := everyNode(router, "INFO", "keyspace")
	counts = make(map[int]Count)
	for _, call := range calls {
		reply := router.Step(call)[0]
		if resp.IsError(reply) {
			return nil, reply
		}
		info := string(resp.Text(reply))
		for index, number := range router.Map().Numbers(call.To.Cluster) {
			if _, line, found := strings.Cut(info, "\ndb"+strconv.Itoa(number)+":"); found {
				line, _, _ = strings.Cut(line, "\r")
				counts[index] = counts[index].plus(line)
			}
		}
	}
	return counts, failed
}

// plus adds a line such as "keys=3,expires=1,avg_ttl=500".
func (c Count) plus(line string) Count {
	fields := make(map[string]float64)
	for field := range strings.SplitSeq(line, ",") {
		name, digits, _ := strings.Cut(field, "=")
		fields[name], _ = strconv.ParseFloat(digits, 64) // They are a node's.
	}
	c.Keys += fields["keys"]
	c.Expiring += fields["expires"]
	c.WithExpiringFields += fields["keys_with_volatile_items"]
	c.LifeMS += fields["expires"] * fields["avg_ttl"]
	return c
}
