package mover

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"
)

// stream is a stream's metadata, as XSETID takes it.
type stream struct{ lastID, added, maxDeleted string }

// group is a consumer group.
type group struct {
	name, lastID string
	// read is the number of entries that it has read, or "" if that is not known.
	read      string
	consumers []string
	pending   []pending
}

// pending is an entry that was delivered and is not acknowledged.
type pending struct{ id, consumer, idleMS, deliveries string }

// fieldsOf returns the fields of one of XINFO's maps.
func fieldsOf(m valkey.ValkeyMessage) func(name string) string {
	fields, _ := m.AsMap()
	return func(name string) string {
		if field, present := fields[name]; present {
			return text(field)
		}
		return ""
	}
}

func (k largeKey) describeStream(ctx context.Context) (stream, error) {
	reply, err := k.db.do(ctx, "XINFO", "STREAM", k.key)
	field := fieldsOf(reply)
	return stream{field("last-generated-id"), field("entries-added"), field("max-deleted-entry-id")}, err
}

// entries passes the stream's entries, up to the ID last, to visit in the form asItems.
func (k largeKey) entries(ctx context.Context, last string, visit func(items []string) error) error {
	for from := "-"; from != "("+last; {
		page, err := k.db.array(ctx, "XRANGE", k.key, from, last, "COUNT", decimal(k.step))
		if err != nil || len(page) == 0 {
			return err
		}
		var items []string
		for _, entry := range page {
			parts := elements(entry)
			words := texts(parts[1])
			from, items = "("+text(parts[0]), append(append(items, text(parts[0]), decimal(len(words))), words...)
		}
		if err := visit(items); err != nil {
			return err
		}
	}
	return nil
}

func readGroups(ctx context.Context, db *dbConn, key string) (groups []group, err error) {
	listed, err := db.array(ctx, "XINFO", "GROUPS", key)
	if err != nil {
		return nil, err
	}
	for _, info := range listed {
		field := fieldsOf(info)
		g := group{name: field("name"), lastID: field("last-delivered-id"), read: field("entries-read")}
		consumers, err := db.array(ctx, "XINFO", "CONSUMERS", key, g.name)
		if err != nil {
			return nil, err
		}
		for _, consumer := range consumers {
			g.consumers = append(g.consumers, fieldsOf(consumer)("name"))
		}
		for from, more := "-", true; more; {
			page, err := db.array(ctx, "XPENDING", key, g.name, from, "+", decimal(maxChunkItems))
			if err != nil {
				return nil, err
			}
			for _, entry := range page {
				words := texts(entry)
				from, g.pending = "("+words[0], append(g.pending, pending{words[0], words[1], words[2], words[3]})
			}
			more = len(page) == maxChunkItems
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// createCommands returns the commands that create the group with its consumers and pending entries. The
// stream must already hold those entries.
func (g group) createCommands(key string) [][]string {
	commands := [][]string{{"XGROUP", "CREATE", key, g.name, g.lastID}}
	if g.read != "" {
		commands[0] = append(commands[0], "ENTRIESREAD", g.read)
	}
	for _, consumer := range g.consumers {
		commands = append(commands, []string{"XGROUP", "CREATECONSUMER", key, g.name, consumer})
	}
	for _, p := range g.pending {
		commands = append(commands, []string{"XCLAIM", key, g.name, p.consumer, "0", p.id, "IDLE", p.idleMS, "RETRYCOUNT", p.deliveries, "FORCE", "JUSTID"})
	}
	return commands
}

func compareIDs(a, b string) int {
	parse := func(id string) (ms, serial uint64) {
		first, second, _ := strings.Cut(id, "-")
		ms, _ = strconv.ParseUint(first, 10, 64) // The IDs come from a node, so they are well formed.
		serial, _ = strconv.ParseUint(second, 10, 64)
		return ms, serial
	}
	aMS, aSerial := parse(a)
	bMS, bSerial := parse(b)
	return cmp.Or(cmp.Compare(aMS, bMS), cmp.Compare(aSerial, bSerial))
}

// copyStream builds a stream with its consumer groups on the follower. It returns about how long Drain will
// need to copy the groups again, or 0 if there are none.
//
// An entry can be pending although it has been deleted, but XCLAIM takes only entries that exist. So each
// such entry is added as a placeholder, claimed, and deleted again.
func (k largeKey) copyStream(ctx context.Context, w *chunkWriter) (resync time.Duration, err error) {
	began := time.Now()
	groups, err := readGroups(ctx, k.db, k.key)
	if err != nil {
		return 0, err
	}
	resync = time.Since(began)
	info, err := k.describeStream(ctx)
	if err != nil {
		return 0, err
	}
	var pendingIDs, placeholders []string
	for _, g := range groups {
		for _, p := range g.pending {
			pendingIDs = append(pendingIDs, p.id)
		}
	}
	slices.SortFunc(pendingIDs, compareIDs)
	pendingIDs = slices.Compact(pendingIDs)

	// Only XGROUP CREATE can make an empty stream, so a group is created and destroyed at once.
	commands := [][]string{{"XGROUP", "CREATE", k.key, "lh", "0", "MKSTREAM"}, {"XGROUP", "DESTROY", k.key, "lh"}}
	// addPlaceholdersBefore adds placeholders for the pending IDs before the entry id, or for all that are left if id
	// is "".
	addPlaceholdersBefore := func(id string) {
		for ; len(pendingIDs) > 0 && (id == "" || compareIDs(pendingIDs[0], id) <= 0); pendingIDs = pendingIDs[1:] {
			if pendingIDs[0] != id {
				commands, placeholders = append(commands, []string{"XADD", k.key, pendingIDs[0], "", ""}), append(placeholders, pendingIDs[0])
			}
		}
	}
	// trim removes the placeholders that precede the first real entry. trimmed counts them, and is -1 until
	// that entry is seen.
	trim, trimmed := []string{"XTRIM", k.key, "MAXLEN", "0"}, -1
	if err := k.entries(ctx, info.lastID, func(items []string) error {
		for len(items) > 0 {
			count, _ := strconv.Atoi(items[1])
			addPlaceholdersBefore(items[0])
			if trimmed < 0 {
				trim, trimmed = []string{"XTRIM", k.key, "MINID", items[0]}, len(placeholders)
			}
			commands, items = append(commands, append([]string{"XADD", k.key, items[0]}, items[2:2+count]...)), items[2+count:]
		}
		defer func() { commands = nil }()
		return w.write(ctx, commands...)
	}); err != nil {
		return 0, err
	}
	addPlaceholdersBefore("")
	for _, g := range groups {
		commands = append(commands, g.createCommands(k.key)...)
	}
	// XTRIM is used where possible because, unlike XDEL, it does not record a deletion in the stream.
	commands = append(commands, trim)
	if trimmed >= 0 {
		for _, id := range placeholders[trimmed:] {
			commands = append(commands, []string{"XDEL", k.key, id})
		}
	}
	commands = append(commands, []string{"XSETID", k.key, info.lastID, "ENTRIESADDED", info.added, "MAXDELETEDID", info.maxDeleted})
	for chunk := range slices.Chunk(commands, maxChunkItems) {
		if err := w.write(ctx, chunk...); err != nil {
			return 0, err
		}
	}
	switch {
	case len(groups) == 0:
		return 0, nil
	case len(placeholders) > 0: // syncGroups cannot claim deleted entries, so Drain will copy the whole stream.
		return time.Since(began) - w.waited, nil
	}
	return 3 * resync, nil
}

// syncGroups copies only the consumer groups of a stream whose entries the follower already has. It reports
// false if the whole stream must be copied instead, because a pending entry has been deleted.
func (s *Syncer) syncGroups(ctx context.Context, id keyID) (done bool, err error) {
	from, to := s.endpoints(id)
	key := id.name
	groups, err := readGroups(ctx, from, key)
	for _, g := range groups {
		commands := append([][]string{{"XGROUP", "DESTROY", key, g.name}}, g.createCommands(key)...)
		for chunk := range slices.Chunk(commands, maxChunkItems) {
			replies, err := to.doAll(ctx, chunk...)
			if err != nil {
				return false, err
			}
			for i, reply := range replies {
				if chunk[i][0] == "XCLAIM" && len(elements(reply)) == 0 {
					return false, nil
				}
			}
		}
	}
	return err == nil, err
}
