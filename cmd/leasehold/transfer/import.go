package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/rdb"
	"example.com/leasehold/internal/units"
)

// importer writes keys to the tenant.
type importer struct {
	*Job
	limiter *rateLimiter
	guard   *memoryGuard
	// conn has selected the database of the current batch.
	conn *conn
	// clockOffsetMS is how far the tenant's clock, which decides what has expired, is ahead of this machine's.
	clockOffsetMS int64
	// maxArgument is the longest argument that the gateway accepts, in bytes. It closes the connection for a longer one.
	maxArgument int
	// maybeOwn counts the keys that were found to exist after a write of them got no reply. This import may have written them.
	maybeOwn int64
}

func (j *Job) newImporter(ctx context.Context) (*importer, error) {
	im := &importer{Job: j, limiter: j.newRateLimiter()}
	if err := im.selectDatabase(ctx, 0); err != nil {
		return nil, err
	}
	clock, clockErr := j.ask(ctx, im.conn, "TIME").AsIntSlice()
	if len(clock) == 2 {
		im.clockOffsetMS = clock[0]*1000 + clock[1]/1000 - localTime()
	}
	config, configErr := j.ask(ctx, im.conn, "CONFIG", "GET", "proto-max-bulk-len").AsIntMap()
	im.maxArgument = int(config["proto-max-bulk-len"])
	err := j.Gateway.explain(cmp.Or(clockErr, configErr))
	if err == nil {
		im.guard, err = newMemoryGuard(ctx, im)
	}
	if err != nil {
		im.close()
		return nil, err
	}
	return im, nil
}

// selectDatabase connects to a database, unless conn has selected it already. The connection stays open after ctx ends, so
// that a half-written key can still be removed.
func (im *importer) selectDatabase(ctx context.Context, database int) (err error) {
	if im.conn == nil || im.conn.database != database {
		im.close()
		im.conn, err = im.connect(ctx, context.WithoutCancel(ctx), im.Gateway, database)
	}
	return err
}

func (im *importer) close() {
	if im.conn != nil {
		im.conn.Close()
	}
}

func (im *importer) now() int64 { return localTime() + im.clockOffsetMS }

func (im *importer) expired(entry rdb.Entry) bool {
	return entry.Expires != rdb.NoExpiry && entry.Expires <= im.now()
}

// batcher collects the entries for one pipeline, which all belong to one database.
type batcher struct {
	*importer
	handle  func([]rdb.Entry) error
	entries []rdb.Entry
	// bytes is the length of the entries, and memory what they may take in the tenant.
	bytes  int
	memory int64
}

func (im *importer) batcher(ctx context.Context, handle func(context.Context, []rdb.Entry) error) *batcher {
	return &batcher{importer: im, handle: func(batch []rdb.Entry) error {
		if err := im.selectDatabase(ctx, batch[0].Database); err != nil {
			return err
		}
		return handle(ctx, batch)
	}}
}

func (b *batcher) add(entry rdb.Entry) error {
	if len(b.entries) > 0 && entry.Database != b.entries[0].Database {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.entries = append(b.entries, entry)
	b.bytes, b.memory = b.bytes+len(entry.Key)+len(entry.Payload), b.memory+likelyMemory(entry)
	// Memory is checked for a whole batch at once, so a batch must be small compared with the quota.
	if len(b.entries) >= b.limiter.batchCommands() || b.bytes >= b.limiter.batchBytes() || b.memory >= min(b.guard.limit, b.guard.nodeLimit)/100 {
		return b.flush()
	}
	return nil
}

func (b *batcher) flush() error {
	batch := b.entries
	b.entries, b.bytes, b.memory = nil, 0, 0
	if len(batch) == 0 {
		return nil
	}
	return b.handle(batch)
}

// filterEntries returns a function that adds an entry to batches if it can be written, and otherwise counts it as expired
// or skipped.
func (im *importer) filterEntries(batches *batcher) func(rdb.Entry) error {
	return func(entry rdb.Entry) error {
		im.advance(1)
		switch {
		case im.expired(entry):
			im.Report.Expired++
			return nil
		case len(entry.Key) > im.maxArgument:
			return im.skip(entry, im.overArgumentLimit("its name"))
		case entry.Unsupported != "":
			return im.skip(entry, entry.Unsupported)
		}
		return batches.add(entry)
	}
}

func (im *importer) overArgumentLimit(what string) string {
	return fmt.Sprintf("it is too large: %s is over the gateway's --max-argument-bytes of %s", what, units.Size(int64(im.maxArgument)))
}

func (im *importer) finish(ctx context.Context, batches *batcher) error {
	err := batches.flush()
	if im.maybeOwn > 0 {
		im.note("Up to %d of the kept keys may be this import's own, since writes that got no reply were sent again.", im.maybeOwn)
	}
	if err != nil || im.Report.Keys == 0 {
		return err
	}
	return im.guard.measure(ctx)
}

// write restores a batch of entries, if the tenant has room for them.
func (im *importer) write(ctx context.Context, batch []rdb.Entry) error {
	kept := im.Report.Kept
	defer func() { im.guard.keysMayExist = im.Report.Kept > kept }()
	batch, err := im.guard.admit(ctx, batch)
	if err != nil || len(batch) == 0 {
		return err
	}
	defer func() { im.guard.written = time.Now() }()
	var whole []rdb.Entry
	for _, entry := range batch {
		if temporary, ok := im.temporaryName(entry); ok {
			err = im.recordOutcome(entry, im.writeInParts(ctx, entry, temporary))
		} else if len(entry.Payload) > im.maxArgument {
			err = im.skip(entry, im.overArgumentLimit("its value"))
		} else {
			whole = append(whole, entry)
		}
		if err != nil {
			return err
		}
	}
	return im.pipeline(ctx, len(whole), func(i int) []string {
		command := []string{"RESTORE", whole[i].Key, strconv.FormatInt(max(whole[i].Expires, 0), 10), valkey.BinaryString(whole[i].Payload), "ABSTTL"}
		if im.Replace {
			command = append(command, "REPLACE")
		}
		return command
	}, func(i int, result valkey.ValkeyResult) error { return im.recordOutcome(whole[i], result.Error()) })
}

// recordOutcome counts the outcome of writing an entry. It returns an error if the outcome ends the job.
func (im *importer) recordOutcome(entry rdb.Entry, outcome error) error {
	why, unsupported := errors.AsType[unsupportedError](outcome)
	switch code := errorCode(outcome); {
	case outcome == nil:
		im.copied(entry)
	case code == "BUSYKEY" || errors.Is(outcome, errExists):
		im.Report.Kept++
	case errors.Is(outcome, errExpired):
		im.Report.Expired++
	case unsupported:
		return im.skip(entry, string(why))
	case errorContains(outcome, "DUMP payload version"):
		return im.skip(entry, "the server that the tenant has adopted is too old for its format, so migrate the tenant first")
	case refusesValue(outcome):
		return im.skip(entry, fmt.Sprintf("the gateway answers %q", outcome))
	case code == "OOM":
		return fmt.Errorf("the import does not fit in the tenant's memory quota: %w", outcome)
	default:
		return im.Gateway.explain(outcome)
	}
	return nil
}

// pipeline sends n commands that are safe to repeat, sends again those that fail for a transient reason, and passes each
// command's final result to take. If take returns an error, pipeline still passes it the results that have arrived, and
// then returns the first error.
func (im *importer) pipeline(ctx context.Context, n int, command func(i int) []string, take func(i int, result valkey.ValkeyResult) error) (fatal error) {
	left := make([]int, n)
	for i := range left {
		left[i] = i
	}
	mayHaveRun := make([]bool, n)
	for len(left) > 0 && fatal == nil {
		if err := im.retry(ctx, im.Gateway, func() (failure error) {
			if err := im.limiter.wait(ctx); err != nil {
				return err
			}
			var commands valkey.Commands
			var bytes int
			for _, i := range left {
				words := command(i)
				commands, bytes = append(commands, im.conn.command(words...)), bytes+length(words)
			}
			im.limiter.spend(len(commands), bytes)
			sent := left
			left = nil
			for at, result := range im.conn.DoMulti(ctx, commands...) {
				i, err := sent[at], result.Error()
				if im.Gateway.transient(err) {
					left, failure, mayHaveRun[i] = append(left, i), cmp.Or(failure, err), mayHaveRun[i] || !notRun(err)
					continue
				}
				if mayHaveRun[i] && errorCode(err) == "BUSYKEY" {
					im.maybeOwn++
				}
				fatal = cmp.Or(fatal, take(i, result))
			}
			if len(left) < len(sent) {
				return nil
			}
			return failure
		}); err != nil {
			return im.Gateway.explain(err)
		}
	}
	return fatal
}

func length(words []string) (bytes int) {
	for _, word := range words {
		bytes += len(word)
	}
	return bytes
}
