package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/browse"
	"example.com/leasehold/tenantd/store"
)

const (
	// A longer pattern, or one with more stars, could keep a node busy.
	maxPatternBytes = 256
	maxPatternStars = 4
)

// StoredKey is a key that a tenant holds.
type StoredKey struct {
	Key
	Type  string `json:"type"`
	TTLMS *int64 `json:"ttl_ms,omitempty" doc:"Absent where it does not expire."`
	Bytes int64  `json:"bytes" doc:"Its memory, by sampling."`
}

// KeyPage is some of the keys that match a pattern.
type KeyPage struct {
	Page[StoredKey]
	SearchedPercent int `json:"searched_percent" doc:"About how much of the database has been searched since the first page. 100 only on the last."`
}

// KeyValue is a key and the start of its value.
type KeyValue struct {
	StoredKey
	Length   int64     `json:"length" doc:"In bytes for a string, in entries for a stream, and otherwise in elements."`
	Shown    int64     `json:"shown" doc:"How much of length the elements cover, in the same unit."`
	Note     string    `json:"note,omitempty" doc:"Says what is left out, if anything is."`
	Elements []Element `json:"elements" nullable:"false" doc:"Up to 100, and fewer where they are large: none where they average over 4 MiB. A string has one. A stream has one for each field of its first entries."`
}

// Element is part of a value.
type Element struct {
	Label Excerpt `json:"label,omitzero" doc:"A list's index, a hash's field, a score, or a stream entry's id and field."`
	Value Excerpt `json:"value"`
}

// Excerpt is some bytes, in a form that JSON can hold.
type Excerpt struct {
	Text   string `json:"text" doc:"Bytes that are not UTF-8 show as U+FFFD."`
	Base64 []byte `json:"base64,omitempty" doc:"The exact bytes, given only where they are not UTF-8."`
	Cut    bool   `json:"cut,omitempty" doc:"Set where this is only the start."`
}

// AsKey returns the text as a key's name, which has the methods that show it.
func (e Excerpt) AsKey() Key { return Key{Text: e.Text, Base64: e.Base64, Cut: e.Cut} }

func presentStoredKey(k browse.Key, database int) StoredKey {
	stored := StoredKey{Key: presentReportedKey(usage.Key{Name: k.Name.Bytes, Cut: k.Name.Cut, Database: database}), Type: k.Type, Bytes: k.Bytes}
	if k.TTLMS >= 0 {
		stored.TTLMS = &k.TTLMS
	}
	return stored
}

// Keys lists some of the keys of a database that match a pattern, in no order. It searches until it has a
// page of them or its time is up, so a page can be empty and still have a next.
func (s *Service) Keys(ctx context.Context, name string, database int, pattern, cursor string) (KeyPage, error) {
	if stars := strings.Count(pattern, "*"); stars > maxPatternStars {
		return KeyPage{}, refuseField(Invalid, "match", "the pattern has %d stars, and may have at most %d, since more could keep a node busy", stars, maxPatternStars)
	} else if len(pattern) > maxPatternBytes {
		return KeyPage{}, refuseField(Invalid, "match", "the pattern has %d bytes, and may have at most %d", len(pattern), maxPatternBytes)
	}
	space, err := s.keyspace(ctx, name, database)
	if err != nil {
		return KeyPage{}, err
	}
	found, err := s.Browser.Scan(ctx, space, pattern, cursor)
	page := whole(found.Keys, func(k browse.Key) StoredKey { return presentStoredKey(k, database) })
	page.Next = found.Next
	return KeyPage{page, found.Percent}, browseError(ctx, err)
}

// omissions says in whole sentences what a value's elements leave out, or is empty.
func omissions(v browse.Value) string {
	unit, known := map[string]string{"string": "bytes", "list": "elements", "set": "members", "hash": "fields", "zset": "members", "stream": "entries"}[v.Type]
	part := fmt.Sprintf("%s of %s %s", humanize.Comma(v.Shown), humanize.Comma(v.Length), unit)
	var note string
	switch {
	case !known:
		return "A value of this type cannot be shown."
	case v.Shown >= v.Length:
	case len(v.Elements) == 0:
		note = "Showing " + part + ", since they are too large."
	case v.Shown == 0:
		note = fmt.Sprintf("Showing only the first %d fields of entry 1 of %s.", len(v.Elements), humanize.Comma(v.Length))
	case v.Type == "set" || v.Type == "hash":
		note = "Showing " + part + ", in no order."
	default:
		note = "Showing the first " + part + "."
	}
	if v.Type != "string" && slices.ContainsFunc(v.Elements, func(e browse.Element) bool { return e.Label.Cut || e.Value.Cut }) {
		note += " Text longer than 4 KiB is cut there."
	}
	return strings.TrimSpace(note)
}

// KeyValue reads a key.
func (s *Service) KeyValue(ctx context.Context, name string, database int, key string) (KeyValue, error) {
	space, err := s.keyspace(ctx, name, database)
	if err != nil {
		return KeyValue{}, err
	}
	value, err := s.Browser.Read(ctx, space, key)
	if errors.Is(err, browse.ErrNoKey) {
		return KeyValue{}, refuse(NotFound, "tenant %s has no key %.80q in database %d; it may have expired", name, key, database)
	}
	excerpt := func(t browse.Text) Excerpt {
		text := presentKey(t.Bytes, t.Cut)
		return Excerpt{text.Text, text.Base64, text.Cut}
	}
	elements := whole(value.Elements, func(e browse.Element) Element { return Element{excerpt(e.Label), excerpt(e.Value)} })
	return KeyValue{presentStoredKey(value.Key, database), value.Length, value.Shown, omissions(value), elements.Items}, browseError(ctx, err)
}

// keyspace returns the way to one of a tenant's databases as its read-only user. One that it has never used has no sites.
func (s *Service) keyspace(ctx context.Context, name string, database int) (space browse.Keyspace, err error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return space, err
	}
	if tenant.State != store.Active {
		return space, refuse(Conflict, "tenant %s is %s", name, tenant.State)
	}
	if last := tenant.Quota.DatabaseCount() - 1; !slices.Contains(tenant.Indexes(), database) && (database < 0 || database > last) {
		return space, refuseField(Invalid, "database", "the database must be from 0 to %d", last)
	}
	space.Owners = tenant.Partitions.Expand()
	for _, db := range tenant.Databases {
		number, used := tenant.Numbers(db)[database]
		if !used || tenant.Partitions.Count(db.Cluster) == 0 {
			continue
		}
		cluster, err := s.Store.Cluster(ctx, db.Cluster)
		if err != nil {
			return space, err
		}
		site := browse.Site{Cluster: cluster.Name, Access: s.Keyring.Reader(cluster, tenant.ID, db, number)}
		for _, node := range cluster.Observed.Nodes {
			if node.Primary {
				site.Primaries = append(site.Primaries, node.Addr)
			}
		}
		space.Sites = append(space.Sites, site)
	}
	return space, nil
}

// browseError keeps nodes' addresses and users' names from teams.
func browseError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, browse.ErrCursor):
		return badCursor()
	case callerOf(ctx).Admin:
		return refuse(Unavailable, "cannot read the tenant's keys: %v", err)
	}
	return refuse(Unavailable, "a node that holds the tenant's keys did not answer; try again")
}
