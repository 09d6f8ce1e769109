package service

import (
	"context"
	"errors"
	"slices"
	"strings"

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

// KeyValue is a key and the start of its value.
type KeyValue struct {
	StoredKey
	Length   int64     `json:"length" doc:"In bytes for a string, and otherwise in elements."`
	Elements []Element `json:"elements" nullable:"false" doc:"Up to 100, and fewer where they are large: none where they average over 4 MiB. A string has one."`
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

// Keys lists some of the keys of a database that match a pattern, in no order. A page can be empty
// and still have a next.
func (s *Service) Keys(ctx context.Context, name string, database int, pattern, cursor string) (Page[StoredKey], error) {
	if len(pattern) > maxPatternBytes || strings.Count(pattern, "*") > maxPatternStars {
		return Page[StoredKey]{}, refuse(Invalid, "match must have at most %d bytes and %d stars", maxPatternBytes, maxPatternStars)
	}
	space, err := s.keyspace(ctx, name, database)
	if err != nil {
		return Page[StoredKey]{}, err
	}
	keys, next, err := s.Browser.Scan(ctx, space, pattern, cursor)
	page := whole(keys, func(k browse.Key) StoredKey { return presentStoredKey(k, database) })
	page.Next = next
	return page, browseError(ctx, err)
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
	return KeyValue{presentStoredKey(value.Key, database), value.Length, elements.Items}, browseError(ctx, err)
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
		return space, refuseField(Invalid, "database", "must be from 0 to %d", last)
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
