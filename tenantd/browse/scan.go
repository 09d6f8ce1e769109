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
	// A page ends once it has pageKeys, or has taken pageTime.
	pageKeys = 50
	pageTime = 5 * time.Second
	// A search ends its visit to a node after maxVisitTime, so that other requests get their turn there.
	maxVisitTime = 250 * time.Millisecond

	maxStepKeys = 100
	// stepWork bounds a step's keys times the bytes after the pattern's first star. With
	// names of 2 KB, that much takes a node 3 ms at worst.
	stepWork = 400
)

// ErrCursor means that a cursor is not one that Scan gave.
var ErrCursor = errors.New("not a cursor")

// Page is some of the keys that match a pattern.
type Page struct {
	Keys []Key
	// Next is the cursor for more, and is empty at the end.
	Next string
	// Percent is about how much of the keyspace has been searched since the first page. It is 100 only at the end.
	Percent int
}

// position is how far a search has come: the index of a primary, its cursor, and about how many of its keys lie before that.
type position struct{ primary, cursor, searched uint64 }

func (p position) String() string { return fmt.Sprintf("%d-%d.%d", p.primary, p.cursor, p.searched) }

// parsePosition takes an empty cursor for the start. The count is optional, since it only affects Percent.
func parsePosition(cursor string) (p position, err error) {
	if read, _ := fmt.Sscanf(cursor, "%d-%d.%d", &p.primary, &p.cursor, &p.searched); read < 2 && cursor != "" {
		return p, ErrCursor
	}
	return p, nil
}

// search is a page that is being filled.
type search struct {
	space   Keyspace
	pattern string
	at      position
	found   []Key
	// nodeKeys is how many keys the primary that is being searched has. It is 0 until that has been asked.
	nodeKeys uint64
}

// Scan returns the page that follows a cursor, which is empty at the start. A failover or a switch meanwhile can hide keys.
func (b *Browser) Scan(ctx context.Context, space Keyspace, pattern, cursor string) (Page, error) {
	type primary struct {
		Database
		addr string
	}
	var primaries []primary
	for _, site := range space.Databases {
		for _, addr := range slices.Sorted(slices.Values(site.Primaries)) {
			primaries = append(primaries, primary{site, addr})
		}
	}
	start, err := parsePosition(cursor)
	if err != nil {
		return Page{}, err
	}
	s, began := search{space: space, pattern: cmp.Or(pattern, "*"), at: start}, time.Now()
	for s.at.primary < uint64(len(primaries)) {
		if len(s.found) >= pageKeys || time.Since(began) > pageTime {
			done := float64(s.at.primary) + min(1, float64(s.at.searched)/float64(max(s.nodeKeys, 1)))
			return Page{s.found, s.at.String(), min(99, int(100*done)/len(primaries))}, nil
		}
		p := primaries[s.at.primary]
		visitCtx, cancel := context.WithTimeout(ctx, visitTimeout)
		err := b.visit(visitCtx, p.Database, p.addr, stepKeys(pattern), func(n node) error { return s.scanNode(visitCtx, n, p.Cluster) })
		cancel()
		if err != nil {
			return Page{}, err
		}
	}
	return Page{Keys: s.found, Percent: 100}, nil
}

// scanNode searches a node of a cluster until the page is full, the node has no more keys, or maxVisitTime
// has passed.
func (s *search) scanNode(ctx context.Context, n node, cluster string) (err error) {
	if s.nodeKeys, err = n.Do(ctx, n.build().Dbsize().Build())[0].AsUint64(); err != nil {
		return err
	}
	for began := time.Now(); len(s.found) < pageKeys && time.Since(began) < maxVisitTime; n.Rest(ctx) {
		step, err := n.Do(ctx, n.build().Scan().Cursor(s.at.cursor).Match(s.pattern).Count(int64(n.Size())).Build())[0].AsScanEntry()
		if err != nil {
			return err
		}
		keys, err := n.describe(ctx, slices.DeleteFunc(step.Elements, func(key string) bool { return s.space.owner(key) != cluster }))
		if err != nil {
			return err
		}
		s.found, s.at.cursor, s.at.searched = append(s.found, keys...), step.Cursor, s.at.searched+uint64(n.Size())
		if step.Cursor == 0 {
			s.at, s.nodeKeys = position{primary: s.at.primary + 1}, 0
			break
		}
	}
	return nil
}

// stepKeys returns the most keys to match against a pattern in one step. What follows
// a star can be tried at every byte of a name, so each byte of it multiplies the work.
func stepKeys(pattern string) int {
	_, tail, _ := strings.Cut(pattern, "*")
	return max(1, min(maxStepKeys, stepWork/max(len(tail), 1)))
}
