// Package slowlog keeps a tenant's own SLOWLOG in its ledger: the commands that took long on a node, through any
// gateway. A node's log would not do, because other tenants' entries push this tenant's out, and it shows scripts
// as the gateway rewrote them.
package slowlog

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// Threshold is the node time from which a command is logged. It and the bounds on an entry are Valkey's defaults.
const (
	Threshold                     = 10 * time.Millisecond
	maxArguments, maxArgumentSize = 32, 128
)

// Log is one gateway's access to a tenant's log. It is safe for concurrent use.
type Log struct {
	ledger  *ledger.Ledger
	writing *periodic.Job

	mu sync.Mutex
	// unconfirmed are the entries that the ledger may lack. Each is a reply to SLOWLOG GET without its ID.
	// The oldest go once they are too many to keep.
	unconfirmed ledger.SlowBatch
	// attempted is closed and replaced when a write ends, and failed is true if the last write failed.
	attempted chan struct{}
	failed    bool
	// unreported are the latest entries since the last Report.
	unreported []usage.Slow
}

// New returns a log that is stored in a ledger.
func New(l *ledger.Ledger) *Log {
	log := &Log{ledger: l, unconfirmed: ledger.SlowBatch{Writer: rand.Text()}, attempted: make(chan struct{})}
	log.writing = periodic.New(log.write)
	return log
}

// Close stops writing.
func (l *Log) Close() { l.writing.Close() }

// dropLocked forgets the oldest n of the unconfirmed entries.
func (l *Log) dropLocked(n int) {
	if u := &l.unconfirmed; n > 0 {
		u.Before, u.Entries = u.Before+int64(n), slices.Clone(u.Entries[n:])
	}
}

// write sends the unconfirmed entries to the ledger, and returns the wait before it should try again.
func (l *Log) write() time.Duration {
	l.mu.Lock()
	batch := l.unconfirmed
	l.mu.Unlock()
	failed := len(batch.Entries) > 0 && !l.ledger.AddSlow(batch)

	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.attempted)
	l.attempted, l.failed = make(chan struct{}), failed
	if failed {
		return time.Second
	}
	l.dropLocked(int(batch.End() - l.unconfirmed.Before))
	return periodic.Never
}

// awaitWritten waits until the ledger has what this gateway has logged so far. It reports false
// if a write fails, or once the patience has run out.
func (l *Log) awaitWritten(patience time.Duration) bool {
	expired := time.After(patience)
	l.mu.Lock()
	defer l.mu.Unlock()
	for end := l.unconfirmed.End(); l.unconfirmed.Before < end; {
		attempted, timedOut := l.attempted, false
		l.mu.Unlock()
		l.writing.Within(0)
		select {
		case <-attempted:
		case <-expired:
			timedOut = true
		}
		l.mu.Lock()
		if timedOut || l.failed {
			return false
		}
	}
	return true
}

// Deadline is how much time a client's command has. Late is the part of the tenant's timeout that
// it has used, and Spare how much more it can wait before it must be sent.
type Deadline struct{ Late, Spare time.Duration }

// Get returns the reply to SLOWLOG GET, and the log's length. It returns false if the ledger has not answered in time.
func (l *Log) Get(most int64, d Deadline) (reply []byte, length int64, ok bool) {
	began := time.Now()
	if !l.awaitWritten(d.Spare) {
		return nil, 0, false
	}
	log, ok := l.ledger.SlowLog(most, d.Late+time.Since(began))
	reply = resp.AppendArray(nil, len(log.Entries))
	for i, entry := range log.Entries {
		reply = append(resp.AppendInt(resp.AppendArray(reply, 6), log.LastID-int64(i)), entry...)
	}
	return reply, log.Length, ok
}

// Report returns, for tenantd, the latest of the commands that this gateway has logged since the last call.
func (l *Log) Report() (slow []usage.Slow) {
	l.mu.Lock()
	defer l.mu.Unlock()
	slow, l.unreported = l.unreported, nil
	return slow
}

// Reset empties the log, and returns false as Get does.
func (l *Log) Reset(d Deadline) bool {
	began := time.Now()
	return l.awaitWritten(d.Spare) && l.ledger.ResetSlow(d.Late+time.Since(began))
}

// Command is a command that may be slow, from its admission until the last of its work on nodes has ended. It is a
// nodetime.TimeObserver, and is safe for concurrent use.
type Command struct {
	log         *Log
	spec        *command.Spec
	sender      *usage.Sender
	key, args   []byte
	room        [256]byte
	took, holds atomic.Int64
}

// Watch starts timing a client's command. Ended must be called once, and once more for each Hold. The arguments
// and keys are copied.
func (l *Log) Watch(spec *command.Spec, args, keys [][]byte, sender *usage.Sender) *Command {
	c := &Command{log: l, spec: spec, sender: sender}
	c.holds.Store(1)
	c.key = c.room[:0]
	if len(keys) > 0 {
		c.key = append(c.key, keys[0][:min(len(keys[0]), usage.MaxSlowKeyBytes)]...)
	}
	c.args = resp.AppendArray(c.key[len(c.key):], min(len(args), maxArguments))
	for i, arg := range args[:min(len(args), maxArguments)] {
		switch {
		case i == maxArguments-1 && len(args) > maxArguments:
			c.args = resp.AppendBulk(c.args, "... ("+strconv.Itoa(len(args)-i)+" more arguments)")
		case len(arg) > maxArgumentSize:
			c.args = resp.AppendBulk(c.args, string(arg[:maxArgumentSize])+"... ("+strconv.Itoa(len(arg)-maxArgumentSize)+" more bytes)")
		default:
			c.args = resp.AppendBulk(c.args, arg)
		}
	}
	return c
}

// Hold has the command wait for one more call of Ended.
func (c *Command) Hold() { c.holds.Add(1) }

// Ended adds the time of a part of the command's work. After the last part, the command is logged if it was slow.
func (c *Command) Ended(took time.Duration) {
	c.took.Add(int64(took))
	if c.holds.Add(-1) > 0 || c.took.Load() < int64(Threshold) {
		return
	}
	slow := usage.Slow{At: time.Now(), Command: c.spec.Name, Key: bytes.Clone(c.key), Micros: time.Duration(c.took.Load()).Microseconds(), Sender: c.sender.Reportable()}
	entry := resp.AppendInt(resp.AppendInt(nil, slow.At.Unix()), slow.Micros)
	entry = resp.AppendBulks(append(entry, c.args...), c.sender.Address, c.sender.Name)
	c.log.mu.Lock()
	c.log.unconfirmed.Entries = append(c.log.unconfirmed.Entries, string(entry))
	c.log.dropLocked(len(c.log.unconfirmed.Entries) - ledger.SlowLogLength)
	c.log.unreported = append(c.log.unreported[max(0, len(c.log.unreported)+1-usage.MaxSlow):], slow)
	c.log.mu.Unlock()
	c.log.writing.Within(0)
}
