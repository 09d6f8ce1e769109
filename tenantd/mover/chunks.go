package mover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// maxChunkItems is the most elements in one chunk, however small they are.
const maxChunkItems = 1000

// largeKey is a key that is read in chunks, so that no single call stalls its node.
type largeKey struct {
	db   *dbConn
	key  string
	kind string
	// length is in bytes for a string, and in elements for any other type. step is how much of that is read
	// at once.
	length, step int64
}

// openLargeKey reads a key's type and length, and chooses a step that gives chunks of about chunkBytes.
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

// expires returns the key's expiry time in Unix milliseconds, or noExpiry. It returns errChanged if the key
// has gone.
func (k largeKey) expires(ctx context.Context) (int64, error) {
	expires, err := k.db.integer(ctx, "PEXPIRETIME", k.key)
	if err == nil && expires < noExpiry {
		err = errChanged
	}
	return expires, err
}

// chunks passes the key's content to visit, in the form asItems. If the key changes meanwhile, the content
// may be inconsistent, and the change's notification has it copied again.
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
		cursor = text(page[0])
		if cursor == "0" || err != nil {
			return err
		}
	}
}

// ranges is chunks for a string or a list.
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

// chunkWriter sends one key's chunks to the follower, at the pacer's rate. It counts the bytes sent and the
// time spent waiting for the pacer.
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
		bytes += itemBytes(words) + 16*len(words) // Many small elements cost a node more than their bytes.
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

// copyChunks copies a large key that the caller has taken from the backlog, and releases it.
func (s *Syncer) copyChunks(ctx context.Context, key keyID) error {
	from, to := s.endpoints(key)
	w, began := &chunkWriter{syncer: s, to: to, key: key}, time.Now()
	groupsTook, err := s.rebuild(ctx, from, w)
	if fatal(err) {
		return err
	}
	s.release(copyResult{key: key, chunked: true, took: time.Since(began) - w.waited, bytes: w.bytes, groupsTook: groupsTook, refusal: err})
	return nil
}

// rebuild deletes w's key on the follower, and writes it anew chunk by chunk. No client reads the follower, so
// the key needs no temporary name. groupsTook is as in copyResult.
func (s *Syncer) rebuild(ctx context.Context, from *dbConn, w *chunkWriter) (groupsTook time.Duration, err error) {
	name, shift := w.key.name, clockShift(from, w.to)
	k, err := from.openLargeKey(ctx, name)
	if err != nil {
		return 0, err
	}
	if err := s.checkLeaderKeptKeys(ctx, w.key); err != nil {
		return 0, err
	}
	if err := w.write(ctx, []string{"UNLINK", name}); err != nil || k.kind == absent {
		return 0, err
	}
	if k.kind == "stream" {
		groupsTook, err = k.copyStream(ctx, w)
	} else {
		err = k.chunks(ctx, func(items []string) error { return w.write(ctx, appendCommands(k.kind, name, items, shift)...) })
	}
	if err != nil {
		return groupsTook, err
	}
	expires, err := k.expires(ctx)
	if err != nil || expires == noExpiry {
		return groupsTook, err
	}
	return groupsTook, w.write(ctx, []string{"PEXPIREAT", name, decimal(shiftExpiry(expires, shift))})
}
