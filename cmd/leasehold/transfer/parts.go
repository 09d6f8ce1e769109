package transfer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/rdb"
	"example.com/leasehold/internal/snapshot"
)

const (
	// A collection over maxWholeBytes is written in parts of partBytes. One RESTORE of it would stall a shared node, and could
	// exceed the gateway's limit on an argument.
	maxWholeBytes = 1 << 20
	partBytes     = 64 << 10
	// temporaryTTLMS is how long, in milliseconds, a half-written key stays after an import was killed.
	temporaryTTLMS = "120000"
	// cleanupTimeout bounds the removal of a half-written key after any other failure.
	cleanupTimeout = 2 * time.Second
)

// These are the outcomes of writeInParts, besides the gateway's errors.
var (
	errExists  = errors.New("the key exists")
	errExpired = errors.New("the key has expired")
	errLost    = errors.New("a large key was evicted or deleted while it was being written")
)

// unsupportedError says why a key cannot be written.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

// temporaryName returns the prefix of a name under which to build a large value. The name has the key's hash tag, so that
// it can be renamed to the key. ok is false for a small value, and for a sharded tenant's key whose hash tag no other name
// can have.
func (im *importer) temporaryName(entry rdb.Entry) (name string, ok bool) {
	most := min(maxWholeBytes, im.maxArgument)
	if entry.IsString() { // A string is quick to restore, and APPEND would leave spare room that counts against the quota.
		most = im.maxArgument
	}
	if max(int64(len(entry.Payload)), entry.Bytes) <= int64(most) {
		return "", false
	}
	tag := keyhash.Tag([]byte(entry.Key))
	name = "{" + string(tag) + "}leasehold-import-"
	return name, im.Tenant.Mode == snapshot.ModeSingle || bytes.Equal(keyhash.Tag([]byte(name)), tag)
}

// writeInParts builds a large value under a temporary name and renames it, so that the key appears whole or not at all. A
// part that got no reply cannot safely be sent again, so the key is then started from the beginning.
func (im *importer) writeInParts(ctx context.Context, entry rdb.Entry, prefix string) error {
	return im.retryIf(ctx, func(err error) bool {
		_, unsupported := errors.AsType[unsupportedError](err)
		return !unsupported && !errors.Is(err, errExists) && !errors.Is(err, errExpired) && im.Gateway.transient(err)
	}, func() error {
		if exists, err := im.conn.Do(ctx, im.conn.command("EXISTS", entry.Key)).AsBool(); err != nil {
			return err
		} else if exists && !im.Replace {
			return errExists
		}
		b := builder{importer: im, name: prefix + rand.Text()}
		defer b.remove(ctx)
		if err := b.build(ctx, entry); err != nil {
			return err
		}
		return b.publish(ctx, entry)
	})
}

// builder writes a value under a temporary name, with a transaction for each part.
type builder struct {
	*importer
	name    string
	started bool
	part    [][]string
	bytes   int
}

func (b *builder) build(ctx context.Context, entry rdb.Entry) (err error) {
	parseErr := entry.Commands(b.name, b.now(), func(command ...string) {
		if err == nil && slices.ContainsFunc(command, func(word string) bool { return len(word) > b.maxArgument }) {
			err = unsupportedError(b.overArgumentLimit("one of its parts"))
		}
		if err != nil {
			return
		}
		b.part, b.bytes = append(b.part, command), b.bytes+length(command)
		if len(b.part) >= b.limiter.batchCommands() || b.bytes >= partBytes {
			err = b.send(ctx)
		}
	})
	switch {
	case err != nil:
		return err
	case parseErr != nil:
		return unsupportedError(parseErr.Error())
	case len(b.part) > 0:
		return b.send(ctx)
	case !b.started: // It is a hash, and all its fields have expired.
		return errExpired
	}
	return nil
}

// send writes the collected part, and renews the temporary key's expiry. If the key had no expiry although parts were sent
// before, then it was evicted or deleted, and this part has created it again.
func (b *builder) send(ctx context.Context) error {
	renew := []string{"PEXPIRE", b.name, temporaryTTLMS}
	if b.started {
		renew = append(renew, "XX")
	}
	results, err := b.run(ctx, append(b.part, renew)...)
	b.started, b.part, b.bytes = true, nil, 0
	if err == nil && results[len(results)-1] == 0 {
		return errLost
	}
	return err
}

// publish gives the finished value its expiry, and renames it to the entry's key.
func (b *builder) publish(ctx context.Context, entry rdb.Entry) error {
	expiry, rename := []string{"PERSIST", b.name}, []string{"RENAMENX", b.name, entry.Key}
	if entry.Expires != rdb.NoExpiry {
		expiry = []string{"PEXPIREAT", b.name, strconv.FormatInt(entry.Expires, 10)}
	}
	if b.Replace {
		rename[0] = "RENAME"
	}
	results, err := b.run(ctx, expiry, rename, []string{"UNLINK", b.name})
	switch gone := errorContains(err, "no such key"); {
	case gone && b.expired(entry):
		return errExpired
	case gone:
		return errLost
	case err == nil && !b.Replace && results[1] == 0:
		return errExists
	}
	return err
}

// run sends a transaction, and sends it again only while it is known not to have run. A reply that is not a number is
// returned as 0.
func (b *builder) run(ctx context.Context, commands ...[]string) (results []int64, err error) {
	err = b.retryIf(ctx, notRun, func() error {
		if err := b.limiter.wait(ctx); err != nil {
			return err
		}
		b.limiter.spend(len(commands)+2, b.bytes)
		replies, err := b.conn.transaction(ctx, commands...)
		results = make([]int64, len(replies))
		for i, reply := range replies {
			results[i], _ = reply.ToInt64()
		}
		return err
	})
	b.Show(b.progress)
	return results, err
}

func (b *builder) remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	b.conn.Do(ctx, b.conn.command("UNLINK", b.name)) // If that fails, the key expires.
}
