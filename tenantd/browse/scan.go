package browse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/valkey-io/valkey-go"
)

const (
	// A page ends once it has pageKeys, or after pageSteps of stepKeys each.
	pageKeys  = 50
	pageSteps = 100
	stepKeys  = 100

	cursorForm = "%d-%d"
)

// ErrCursor means that a cursor is not one that Scan gave.
var ErrCursor = errors.New("not a cursor")

// Scan returns some of the keys that match a pattern, and the cursor for more, which is
// empty at the start and at the end. A failover or a switch meanwhile can hide keys.
func (b *Browser) Scan(ctx context.Context, space Keyspace, pattern, cursor string) (keys []Key, next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	type node struct {
		Site
		addr string
	}
	var nodes []node
	for _, site := range space.Sites {
		for _, addr := range slices.Sorted(slices.Values(site.Primaries)) {
			nodes = append(nodes, node{site, addr})
		}
	}
	var at, position uint64
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, cursorForm, &at, &position); err != nil {
			return nil, "", ErrCursor
		}
	}
	steps := 0
	full := func() bool { return len(keys) >= pageKeys || steps >= pageSteps }
	for at < uint64(len(nodes)) {
		if full() {
			return keys, fmt.Sprintf(cursorForm, at, position), nil
		}
		n := nodes[at]
		if err := b.visit(ctx, n.Site, n.addr, func(client valkey.Client) error {
			for !full() {
				step, err := client.Do(ctx, client.B().Scan().Cursor(position).Match(cmp.Or(pattern, "*")).Count(stepKeys).Build()).AsScanEntry()
				if err != nil {
					return err
				}
				found, err := describe(ctx, client, slices.DeleteFunc(step.Elements, func(key string) bool { return space.owner(key) != n.Cluster }))
				if keys, steps, position = append(keys, found...), steps+1, step.Cursor; err != nil || position == 0 {
					at++
					return err
				}
			}
			return nil
		}); err != nil {
			return nil, "", err
		}
	}
	return keys, "", nil
}
