package browse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// A page ends once it has pageKeys, has searched pageSearch keys, or has taken pageTime.
	pageKeys   = 50
	pageSearch = 10_000
	pageTime   = time.Second

	maxStepKeys = 100
	// stepWork bounds a step's keys times the bytes after the pattern's first star. With
	// names of 2 KB, that much takes a node 3 ms at worst.
	stepWork = 400

	cursorForm = "%d-%d"
)

// ErrCursor means that a cursor is not one that Scan gave.
var ErrCursor = errors.New("not a cursor")

// Scan returns some of the keys that match a pattern, and the cursor for more, which is
// empty at the start and at the end. A failover or a switch meanwhile can hide keys.
func (b *Browser) Scan(ctx context.Context, space Keyspace, pattern, cursor string) (keys []Key, next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	type primary struct {
		Site
		addr string
	}
	var primaries []primary
	for _, site := range space.Sites {
		for _, addr := range slices.Sorted(slices.Values(site.Primaries)) {
			primaries = append(primaries, primary{site, addr})
		}
	}
	var at, position uint64
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, cursorForm, &at, &position); err != nil {
			return nil, "", ErrCursor
		}
	}
	began, searched := time.Now(), 0
	full := func() bool {
		return len(keys) >= pageKeys || searched >= pageSearch || searched > 0 && time.Since(began) > pageTime
	}
	for at < uint64(len(primaries)) {
		if full() {
			return keys, fmt.Sprintf(cursorForm, at, position), nil
		}
		p := primaries[at]
		if err := b.visit(ctx, p.Site, p.addr, stepKeys(pattern), func(n node) error {
			for !full() {
				step, err := n.Do(ctx, n.build().Scan().Cursor(position).Match(cmp.Or(pattern, "*")).Count(int64(n.Size())).Build())[0].AsScanEntry()
				if err != nil {
					return err
				}
				found, err := n.describe(ctx, slices.DeleteFunc(step.Elements, func(key string) bool { return space.owner(key) != p.Cluster }))
				keys, searched, position = append(keys, found...), searched+n.Size(), step.Cursor
				if err != nil || position == 0 {
					at++
					return err
				}
				n.Rest(ctx)
			}
			return nil
		}); err != nil {
			return nil, "", err
		}
	}
	return keys, "", nil
}

// stepKeys returns the most keys to match against a pattern in one step. What follows
// a star can be tried at every byte of a name, so each byte of it multiplies the work.
func stepKeys(pattern string) int {
	_, tail, _ := strings.Cut(pattern, "*")
	return max(1, min(maxStepKeys, stepWork/max(len(tail), 1)))
}
