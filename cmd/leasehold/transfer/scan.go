package transfer

import (
	"cmp"
	"context"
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
	pace *pace
	// now is the time by which the lifetimes from a Redis 6.2 become times of expiry.
	now   func() int64
	visit func(rdb.Entry) error

	seen *seenKeys
	conn *conn
	// expiryCommand is PEXPIRETIME where the server has it, and otherwise PTTL.
	expiryCommand string
	// batch is the number of keys to ask for at once. It follows their size, since
	// the server must hold the replies.
	batch int
	// failures counts those that may have been a restart or a failover.
	failures int64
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
	// A cursor means nothing to a server that has restarted or been replaced, which then skips
	// keys. So a pass during which that may have happened is followed by another.
	for range maxPasses {
		before := s.disturbances()
		found, err := s.pass(ctx)
		if err != nil || found == 0 || s.disturbances() == before {
			return err
		}
	}
	s.note("The %s kept failing while database %d was read. If it restarted or failed over, keys may be missing.", space.server.role, space.database)
	return nil
}

func (s *scanner) disturbances() int64 { return s.failures + max(0, s.conn.dials.Load()-2) }

// noted counts an error, and returns it.
func (s *scanner) noted(err error) error {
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
			page, err = s.conn.Do(ctx, s.conn.command("SCAN", strconv.FormatUint(cursor, 10), "COUNT", scanCount)).AsScanEntry()
			return s.noted(err)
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
		if cursor = page.Cursor; cursor == 0 {
			return found, nil
		}
	}
}

// fetchSome visits at least one of the keys, and returns those that are left.
func (s *scanner) fetchSome(ctx context.Context, keys []string) (left []string, err error) {
	var visitErr error
	if err := s.retry(ctx, s.conn.server, func() error {
		if err := s.pace.wait(ctx); err != nil {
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

// fetch visits keys, from one pipeline whose replies it reads one at a time. It returns the keys
// to ask for again with the server's error for the first, and any error that ends the job.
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
		if s.conn.server.role == AsGateway && (valkey.IsValkeyNil(err) || err == nil && expires == missing) {
			expires, err = s.fetchFromPrimary(ctx, key)
		}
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
		case err != nil:
			again, failure = append(again, key), cmp.Or(failure, s.noted(err))
			continue
		case s.reply.total > int64(len(s.reply.bytes)):
			entry.Value = rdb.TooLarge(s.reply.total)
		default:
			if entry.Value, err = rdb.ParseDump(s.reply.bytes); err != nil {
				entry.Unsupported = "its DUMP cannot be read, since " + err.Error()
			}
		}
		if err := s.visit(entry); err != nil {
			return nil, nil, err
		}
	}
	s.pace.spend(len(commands), bytes)
	fitting := len(keys) * s.pace.batchBytes() / max(bytes, 1)
	if s.batch = max(1, min(2*s.batch, fitting, s.pace.batchCommands()/2)); again != nil {
		s.batch = max(1, len(keys)/2)
	}
	return again, failure, nil
}

// fetchFromPrimary reads a key again that seems to be missing. A tenant may read from
// replicas, which can lag, but a transaction goes to the primary.
func (s *scanner) fetchFromPrimary(ctx context.Context, key string) (expires int64, err error) {
	s.pace.spend(4, 0)
	replies, err := s.conn.transaction(ctx, []string{"DUMP", key}, []string{s.expiryCommand, key})
	if err != nil {
		return 0, err
	}
	payload, err := replies[0].AsBytes()
	if err != nil {
		return 0, err
	}
	s.reply.reset()
	_, _ = s.reply.Write(payload) // It never fails.
	return replies[1].AsInt64()
}

// cappedBuffer keeps the start of a reply, and counts all of it.
type cappedBuffer struct {
	bytes []byte
	total int64
}

func (b *cappedBuffer) reset() { b.bytes, b.total = b.bytes[:0], 0 }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.total += int64(len(p)); b.total <= rdb.MaxValueBytes {
		if len(p) > cap(b.bytes)-len(b.bytes) { // Doubling leaves less garbage than append does.
			b.bytes = slices.Grow(b.bytes, min(len(b.bytes), rdb.MaxValueBytes-len(b.bytes)))
		}
		b.bytes = append(b.bytes, p...)
	}
	return len(p), nil
}

func localTime() int64 { return time.Now().UnixMilli() }
