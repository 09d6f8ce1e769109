package mover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// maxChunkItems bounds a chunk of very small elements.
const maxChunkItems = 1000

// largeKey is a key that is read in chunks.
type largeKey struct {
	db   *dbConn
	key  string
	kind string
	// length is as the kind counts, and step how much of that makes a chunk.
	length, step int64
}

// openLargeKey begins to read a key in chunks.
func (db *dbConn) openLargeKey(ctx context.Context, key string) (k largeKey, err error) {
	k = largeKey{db: db, key: key}
	if k.kind, err = db.text(ctx, "TYPE", key); err != nil || k.kind == absent {
		return k, err
	}
	measure, known := map[string]string{"string": "STRLEN", "list": "LLEN", "set": "SCARD", "zset": "ZCARD", "hash": "HLEN", "stream": "XLEN"}[k.kind]
	if !known {
		return k, fmt.Errorf("its type is %.40q: %w", k.kind, errUnsupported)
	}
	replies, err := db.doAll(ctx, []string{measure, key}, []string{"MEMORY", "USAGE", key, "SAMPLES", "128"})
	k.length, k.step = integer(replies[0]), chunkBytes
	if k.kind != "string" {
		k.step = min(max(chunkBytes*k.length/max(integer(replies[1]), 1), 1), maxChunkItems)
	}
	return k, err
}

func (k largeKey) expires(ctx context.Context) (int64, error) {
	expires, err := k.db.integer(ctx, "PEXPIRETIME", k.key)
	if err == nil && expires < noExpiry {
		err = errChanged
	}
	return expires, err
}

// chunks gives the key's content to visit, asItems. If the key changes meanwhile, it
// gives something else, but it ends.
func (k largeKey) chunks(ctx context.Context, visit func(items []string) error) error {
	switch k.kind {
	case absent:
		return nil
	case "string", "list":
		return k.ranges(ctx, visit)
	case "stream":
		stream, err := k.describeStream(ctx)
		if err == nil {
			err = k.entries(ctx, stream.lastID, visit)
		}
		if err != nil {
			return err
		}
		return visit([]string{stream.lastID})
	}
	scan := map[string]string{"set": "SSCAN", "zset": "ZSCAN", "hash": "HSCAN"}[k.kind]
	for cursor := "0"; ; {
		page, err := k.db.array(ctx, scan, k.key, cursor, "COUNT", decimal(k.step))
		if err != nil || len(page) != 2 {
			return cmp.Or(err, errChanged)
		}
		items := texts(page[1])
		if k.kind == "hash" {
			items, err = k.withExpiry(ctx, items)
		}
		if err == nil {
			err = visit(items)
		}
		if cursor = text(page[0]); cursor == "0" || err != nil {
			return err
		}
	}
}

func (k largeKey) ranges(ctx context.Context, visit func(items []string) error) error {
	read := map[string]string{"string": "GETRANGE", "list": "LRANGE"}[k.kind]
	for from := int64(0); from == 0 || from < k.length; from += k.step {
		reply, err := k.db.do(ctx, read, k.key, decimal(from), decimal(from+k.step-1))
		if err != nil {
			return err
		}
		items := texts(reply)
		if k.kind == "string" {
			items = []string{text(reply)}
		}
		if err := visit(items); err != nil {
			return err
		}
	}
	return nil
}

// withExpiry adds each field's expiry to pairs of a field and its value.
func (k largeKey) withExpiry(ctx context.Context, pairs []string) (items []string, err error) {
	ask := []string{"HPEXPIRETIME", k.key, "FIELDS", decimal(len(pairs) / 2)}
	for pair := range slices.Chunk(pairs, 2) {
		ask, items = append(ask, pair[0]), append(items, pair[0], pair[1], decimal(noExpiry))
	}
	if len(items) == 0 || !k.db.cluster.commands["hpexpiretime"] {
		return items, nil
	}
	times, err := k.db.array(ctx, ask...)
	for i, expires := range times[:min(len(times), len(pairs)/2)] {
		items[3*i+2] = text(expires)
	}
	return items, err
}

// chunkWriter sends chunks to a follower at the syncer's pace.
type chunkWriter struct {
	syncer *Syncer
	to     *dbConn
	key    keyID
	bytes  int
	waited time.Duration
}

func (w *chunkWriter) write(ctx context.Context, commands ...[]string) error {
	if w.syncer.backlog.superseded(w.key) {
		return errChanged
	}
	var bytes int
	for _, words := range commands {
		bytes += itemBytes(words) + 16*len(words) // many small elements cost more than their bytes
	}
	if err := w.syncer.awaitRoom(ctx, w.to.primary, bytes); err != nil {
		return err
	}
	if _, err := w.to.doAll(ctx, commands...); err != nil {
		return err
	}
	began := time.Now()
	defer func() { w.bytes, w.waited = w.bytes+bytes, w.waited+time.Since(began) }()
	return w.syncer.pacer.wait(ctx, 0, bytes)
}

// copyChunks copies a key that the caller has claimed, and releases it. Nobody reads
// the follower, so the key is built in its place.
func (s *Syncer) copyChunks(ctx context.Context, key keyID) error {
	from, to := s.endpoints(key)
	w, began, o := &chunkWriter{syncer: s, to: to, key: key}, time.Now(), copyResult{key: key, chunked: true}
	o.refusal = func() error {
		k, err := from.openLargeKey(ctx, key.name)
		if err == nil {
			err = s.checkLeaderKeptKeys(ctx, key)
		}
		if err == nil {
			err = w.write(ctx, []string{"UNLINK", key.name})
		}
		switch {
		case err != nil || k.kind == absent:
			return err
		case k.kind == "stream":
			o.groupsTook, err = k.copyStream(ctx, w)
		default:
			err = k.chunks(ctx, func(items []string) error {
				return w.write(ctx, appendCommands(k.kind, key.name, items, clockShift(from, to))...)
			})
		}
		if err != nil {
			return err
		}
		expires, err := k.expires(ctx)
		if err != nil || expires == noExpiry {
			return err
		}
		return w.write(ctx, []string{"PEXPIREAT", key.name, decimal(shiftExpiry(expires, clockShift(from, to)))})
	}()
	if fatal(o.refusal) {
		return o.refusal
	}
	o.took, o.bytes = time.Since(began)-w.waited, w.bytes
	s.release(o)
	return nil
}
