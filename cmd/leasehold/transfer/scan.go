package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/rdb"
)

const (
	scanCount = "500"
	// maxPasses bounds the scans of one database.
	maxPasses = 4
	// maxTimeouts bounds the tries to read one large key.
	maxTimeouts = 3
	// missing is what PTTL and PEXPIRETIME give for a key that does not exist.
	missing = -2
)

// keyspace is one database of one server.
type keyspace struct {
	server   *Server
	database int
	keys     int64
}

func totalKeys(spaces []keyspace) (total int64) {
	for _, space := range spaces {
		total += space.keys
	}
	return total
}

// scanner reads the keys of running servers, each once.
type scanner struct {
	*Job
	limiter *rateLimiter
	// now returns the time in Unix milliseconds. It turns a PTTL into a time of expiry, for Redis 6.2, which lacks
	// PEXPIRETIME.
	now   func() int64
	visit func(rdb.Entry) error

	seen *seenKeys
	conn *conn
	// expiryCommand is PEXPIRETIME where the server has it, and otherwise PTTL.
	expiryCommand string
	// batch is the number of keys to ask for at once. It adapts to their size, since the server must buffer the replies.
	batch int
	// failures counts the errors that may have been a restart or a failover.
	failures int64
	// sawFailure is true if there was such an error, or a new connection, in any database.
	sawFailure bool
	// read counts the keys that were visited. timeouts counts the timeouts of the next key: see keepsTimingOut.
	read     int64
	timeouts int
	reply    cappedBuffer
}

// scan visits the keys of each keyspace. It keeps a temporary file in dir.
func (s *scanner) scan(ctx context.Context, spaces []keyspace, dir string) (err error) {
	if s.seen, err = newSeenKeys(dir, totalKeys(spaces)); err != nil {
		return err
	}
	defer s.seen.close()
	for _, space := range spaces {
		if err := s.scanKeyspace(ctx, space); err != nil {
			return err
		}
	}
	// Keys come and go in any case, but after a failure a large loss means a node that came back without them.
	if had := totalKeys(spaces); s.sawFailure && s.read < had {
		loss := fmt.Sprintf("the %s failed meanwhile, and only %d keys were found of the %d that it had at the start, so a node may have restarted without its keys",
			spaces[0].server.role, s.read, had)
		if s.read < had-had/10 {
			return errors.New(loss)
		}
		s.note("Keys may be missing: %s.", loss)
	}
	return nil
}

func (s *scanner) scanKeyspace(ctx context.Context, space keyspace) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.conn, err = s.connect(ctx, ctx, space.server, space.database); err != nil {
		return err
	}
	defer s.conn.Close()
	s.expiryCommand, s.batch = "PEXPIRETIME", 1
	if err := s.ask(ctx, s.conn, "PEXPIRETIME", "leasehold").Error(); errorCode(err) == "ERR" || errorCode(err) == "NOPERM" {
		s.expiryCommand = "PTTL"
	}
	// A cursor means nothing to a server that has restarted or been replaced, which then skips keys. So a pass is
	// followed by another after a failure, and after too few keys, since a gateway or a proxy can hide a failover.
	var total int64
	var short bool
	for pass := range maxPasses {
		before := s.failureCount()
		found, err := s.pass(ctx)
		if err != nil {
			return err
		}
		size, err := s.ask(ctx, s.conn, "DBSIZE").AsInt64()
		if err != nil {
			return space.server.explain(err)
		}
		total += int64(found)
		failed := s.failureCount() > before
		s.sawFailure = s.sawFailure || s.failureCount() > 0
		// Keys that were added during the scan also make the count fall short. They are a reason for one more pass, but for no
		// further ones.
		short = total < size && (pass == 0 || total < space.keys)
		if !failed && !short || found == 0 && (!failed || !short) {
			return nil
		}
	}
	if short {
		return fmt.Errorf("%d scans of database %d found fewer keys than it has, so the %s may keep restarting or failing over",
			maxPasses, space.database, space.server.role)
	}
	s.note("The %s kept failing while database %d was read. If it restarted or failed over, keys may be missing.", space.server.role, space.database)
	return nil
}

// failureCount returns the number of errors and reconnections so far. The first two connections are normal.
func (s *scanner) failureCount() int64 { return s.failures + max(0, s.conn.dials.Load()-2) }

// countFailure counts an error that may be a restart or a failover, and returns it.
func (s *scanner) countFailure(err error) error {
	if err != nil && errorCode(err) != "THROTTLED" {
		s.failures++
	}
	return err
}

// pass scans the database once, and returns the number of keys that were new.
func (s *scanner) pass(ctx context.Context) (found int, err error) {
	for cursor := uint64(0); ; {
		var page valkey.ScanEntry
		if err := s.retry(ctx, s.conn.server, func() (err error) {
			if err := s.limiter.wait(ctx); err != nil {
				return err
			}
			page, err = s.conn.Do(ctx, s.conn.command("SCAN", strconv.FormatUint(cursor, 10), "COUNT", scanCount)).AsScanEntry()
			s.limiter.spend(1, length(page.Elements))
			return s.countFailure(err)
		}); err != nil {
			return found, s.conn.server.explain(err)
		}
		var keys []string
		for _, key := range page.Elements {
			if isNew, err := s.seen.add(s.conn.database, key); err != nil {
				return found, fmt.Errorf("note which keys have been read: %w", err)
			} else if isNew {
				keys = append(keys, key)
			}
		}
		found += len(keys)
		for len(keys) > 0 {
			if keys, err = s.fetchSome(ctx, keys); err != nil {
				return found, err
			}
		}
		cursor = page.Cursor
		if cursor == 0 {
			return found, nil
		}
	}
}

// fetchSome visits at least one of the keys, and returns those that are left.
func (s *scanner) fetchSome(ctx context.Context, keys []string) (left []string, err error) {
	var visitErr error
	if err := s.retry(ctx, s.conn.server, func() error {
		if err := s.limiter.wait(ctx); err != nil {
			return err
		}
		batch := keys[:min(len(keys), s.batch)]
		var failure error
		if left, failure, visitErr = s.fetch(ctx, batch); len(left) == len(batch) && visitErr == nil {
			return failure
		}
		left = append(left, keys[len(batch):]...)
		return nil
	}); err != nil {
		return nil, fmt.Errorf("read %s from %w", describe(rdb.Entry{Database: s.conn.database, Key: keys[0]}), s.conn.server.explain(err))
	}
	return left, visitErr
}

// fetch visits keys, using one pipeline whose replies it reads one at a time. again has the keys to ask for again, and
// failure is the server's error for the first of them. fatal is an error that ends the job.
func (s *scanner) fetch(ctx context.Context, keys []string) (again []string, failure, fatal error) {
	var commands valkey.Commands
	for _, key := range keys {
		commands = append(commands, s.conn.command("DUMP", key), s.conn.command(s.expiryCommand, key))
	}
	asked, bytes := s.now(), 0
	replies := s.conn.DoMultiStream(ctx, commands...)
	for _, key := range keys {
		var expiry strings.Builder
		s.reply.reset()
		_, dumpErr := replies.WriteTo(&s.reply)
		_, expiryErr := replies.WriteTo(&expiry)
		expires, _ := strconv.ParseInt(expiry.String(), 10, 64) // The server gives a number or an error.
		err := cmp.Or(dumpErr, expiryErr)
		bytes += 2*len(key) + int(s.reply.total)
		entry := rdb.Entry{Database: s.conn.database, Key: key, Expires: expires}
		if expires >= 0 && s.expiryCommand == "PTTL" {
			entry.Expires += asked
		}
		switch {
		case valkey.IsValkeyNil(err) || err == nil && expires == missing: // It has gone since the scan.
			continue
		case refusesValue(err):
			entry.Unsupported = fmt.Sprintf("the %s answers %q", s.conn.server.role, err)
		case errorCode(err) == "TIMEOUT" && len(keys) == 1 && s.keepsTimingOut(ctx, key):
			entry.Unsupported = fmt.Sprintf("it is too large to be read within the %s's timeout, which `leasehold tenants update TENANT --timeout 10s` raises",
				s.conn.server.role)
		case err != nil:
			again, failure = append(again, key), cmp.Or(failure, s.countFailure(err))
			continue
		case s.reply.total > int64(len(s.reply.bytes)):
			entry.Value = rdb.TooLarge(s.reply.total)
		default:
			if entry.Value, err = rdb.ParseDump(s.reply.bytes); err != nil {
				entry.Unsupported = "its DUMP cannot be read, since " + err.Error()
			}
		}
		s.read, s.timeouts = s.read+1, 0
		if err := s.visit(entry); err != nil {
			return nil, nil, err
		}
	}
	s.limiter.spend(len(commands), bytes)
	fitting := len(keys) * s.limiter.batchBytes() / max(bytes, 1)
	s.batch = max(1, min(2*s.batch, fitting, s.limiter.batchCommands()/2))
	if again != nil {
		s.batch = max(1, len(keys)/2)
	}
	return again, failure, nil
}

// keepsTimingOut counts a timeout of a key that was asked for alone, and reports whether to give the key up. It counts
// only if the key is large and its node answers other commands, since each try then stalls that node.
func (s *scanner) keepsTimingOut(ctx context.Context, key string) bool {
	if size, _ := s.conn.Do(ctx, s.conn.command("MEMORY", "USAGE", key)).AsInt64(); size > maxWholeBytes { // It is 0 after an error.
		s.timeouts++
	}
	return s.timeouts >= maxTimeouts
}

// cappedBuffer keeps the start of a reply, and counts all of it.
type cappedBuffer struct {
	bytes []byte
	total int64
}

func (b *cappedBuffer) reset() { b.bytes, b.total = b.bytes[:0], 0 }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	if b.total <= rdb.MaxValueBytes {
		if len(p) > cap(b.bytes)-len(b.bytes) { // Doubling leaves less garbage than append does.
			b.bytes = slices.Grow(b.bytes, min(len(b.bytes), rdb.MaxValueBytes-len(b.bytes)))
		}
		b.bytes = append(b.bytes, p...)
	}
	return len(p), nil
}

func localTime() int64 { return time.Now().UnixMilli() }
