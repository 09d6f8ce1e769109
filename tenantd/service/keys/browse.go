// Package keys shows a tenant's keys, and keeps the limits on single keys.
package keys

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/browse"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
)

const (
	// These bound a search's pattern. A longer one, or one with more stars, could keep a node busy.
	maxPatternBytes = 256
	maxPatternStars = 4
)

// Service has the operations on keys.
type Service struct {
	*commit.Writer
	Keyring *provision.Keyring
	Browser *browse.Browser
}

// List returns some of a database's keys that match a pattern, in no order. It searches until the page is full or its time
// is up, so a page can be empty and still have a next page.
func (s *Service) List(ctx context.Context, name string, database int, pattern, cursor string) (api.KeyPage, error) {
	if stars := strings.Count(pattern, "*"); stars > maxPatternStars {
		return api.KeyPage{}, refusal.Invalid.FieldErrorf("match", "the pattern has %d stars, and may have at most %d, since more could keep a node busy",
			stars, maxPatternStars)
	} else if len(pattern) > maxPatternBytes {
		return api.KeyPage{}, refusal.Invalid.FieldErrorf("match", "the pattern has %d bytes, and may have at most %d", len(pattern), maxPatternBytes)
	}
	space, err := s.keyspace(ctx, name, database)
	if err != nil {
		return api.KeyPage{}, err
	}
	found, err := s.Browser.Scan(ctx, space, pattern, cursor)
	page := present.Whole(found.Keys, func(k browse.Key) api.StoredKey { return presentStoredKey(k, database) })
	page.Next = found.Next
	return api.KeyPage{Page: page, SearchedPercent: found.Percent}, browseError(ctx, err)
}

// Value returns the start of a key's value, with its type, size and expiry.
func (s *Service) Value(ctx context.Context, name string, database int, key string) (api.KeyValue, error) {
	space, err := s.keyspace(ctx, name, database)
	if err != nil {
		return api.KeyValue{}, err
	}
	value, err := s.Browser.Read(ctx, space, key)
	if errors.Is(err, browse.ErrNoKey) {
		return api.KeyValue{}, refusal.NotFound.Errorf("tenant %s has no key %.80q in database %d; it may have expired", name, key, database)
	}
	excerpt := func(t browse.Text) api.Excerpt {
		text := present.Key(t.Bytes, t.Cut)
		return api.Excerpt{Text: text.Text, Base64: text.Base64, Cut: text.Cut}
	}
	elements := present.Whole(value.Elements, func(e browse.Element) api.Element {
		return api.Element{Label: excerpt(e.Label), Value: excerpt(e.Value)}
	})
	return api.KeyValue{
		StoredKey: presentStoredKey(value.Key, database), Length: value.Length, Shown: value.Shown, Note: omissions(value), Elements: elements.Items,
	}, browseError(ctx, err)
}

// keyspace returns where one of a tenant's databases is, and how to reach it as the tenant's read-only user. For a
// database that the tenant has never used, the result names no cluster.
func (s *Service) keyspace(ctx context.Context, name string, database int) (space browse.Keyspace, err error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return space, err
	}
	if tenant.State != api.TenantActive {
		return space, refusal.Conflict.Errorf("tenant %s is %s", name, tenant.State)
	}
	if last := tenant.Quota.DatabaseCount() - 1; !slices.Contains(tenant.Indexes(), database) && (database < 0 || database > last) {
		return space, refusal.Invalid.FieldErrorf("database", "the database must be from 0 to %d", last)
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
		site := browse.Database{Cluster: cluster.Name, Access: s.Keyring.Reader(cluster, tenant.ID, db, number)}
		for _, node := range cluster.Observed.Nodes {
			if node.Primary {
				site.Primaries = append(site.Primaries, node.Addr)
			}
		}
		space.Databases = append(space.Databases, site)
	}
	return space, nil
}

func presentStoredKey(k browse.Key, database int) api.StoredKey {
	stored := api.StoredKey{Key: present.ReportedKey(usage.Key{Name: k.Name.Bytes, Cut: k.Name.Cut, Database: database}), Type: k.Type, Bytes: k.Bytes}
	if k.TTLMS >= 0 {
		stored.TTLMS = &k.TTLMS
	}
	return stored
}

// omissions returns sentences that say which parts of a value are not shown, or "" if all are.
func omissions(v browse.Value) string {
	unit, known := map[string]string{
		"string": "bytes", "list": "elements", "set": "members", "hash": "fields", "zset": "members", "stream": "entries",
	}[v.Type]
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

// browseError turns an error from package browse into a refusal. Only admins get its text, which can name nodes and
// backend users.
func browseError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, browse.ErrCursor):
		return present.BadCursor()
	case access.CallerOf(ctx).Admin:
		return refusal.Unavailable.Errorf("cannot read the tenant's keys: %v", err)
	}
	return refusal.Unavailable.Errorf("a node that holds the tenant's keys did not answer; try again")
}
