package main

import (
	"context"
	"strconv"

	"example.com/leasehold/gateway/resp"
)

// overfill is a way to write far more than a quota.
type overfill struct {
	name string
	// smallKeys are written first.
	smallKeys int
	step      step
	// bytes is the data that each served command adds.
	bytes int
	// settles says that use must end near the quota.
	settles bool
}

func overfills() []overfill {
	const mib = 1 << 20
	return []overfill{
		{name: "256-byte values", step: pipelined(16, set("new:", counting())), bytes: valueBytes, settles: true},
		{name: "1 MiB values", step: pipelined(1, onKey("SET", "new:", counting(), filler(mib))), bytes: mib, settles: true},
		{name: "one hash tag", step: pipelined(16, set("{tag}:", counting())), bytes: valueBytes},
		{name: "one list", smallKeys: 50_000, step: pipelined(16, fixed("RPUSH", "list", filler(1024))), bytes: 1024},
		{name: "SUNIONSTORE", step: storeUnion(), bytes: unionMembers * valueBytes},
	}
}

// write returns once the given amount has been accepted, with the number of
// commands that were refused on the way.
func (o overfill) write(ctx context.Context, to endpoint, bytes int) (refused int64, err error) {
	if err := store(ctx, to, "small:", o.smallKeys); err != nil {
		return 0, err
	}
	writer := crowd{to: to, connections: connections, step: o.step}
	err = writer.serve(ctx, (bytes+o.bytes-1)/o.bytes)
	return writer.refused.Load(), err
}

const unionMembers = 2000

// storeUnion stores the union of two sets under ever new names. The sets can be
// evicted like any key, so a union counts only if it is whole, and they are
// written again if not.
func storeUnion() step {
	sources := [][]string{{"SADD", "{union}a"}, {"SADD", "{union}b"}}
	for i := range unionMembers {
		number := strconv.Itoa(i)
		sources[i%2] = append(sources[i%2], number+filler(valueBytes-len(number)))
	}
	union := onKey("SUNIONSTORE", "{union}:", counting(), sources[0][1], sources[1][1])
	refills := []command{fixed(sources[0]...), fixed(sources[1]...)}
	return func(c *client, t *tally) error {
		var short bool
		err := c.exchange(1, union, func(reply []byte) {
			members, stored := resp.Integer(reply)
			if short = stored && members < unionMembers; !short {
				t.count(reply)
			}
		})
		for i := 0; short && err == nil && i < len(refills); i++ {
			err = c.exchange(1, refills[i], func(reply []byte) {
				if resp.IsError(reply) {
					t.count(reply)
				}
			})
		}
		return err
	}
}
