package provision

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

const (
	// slowLogIntervals is the number of intervals between readings of a node's log of slow commands.
	slowLogIntervals = 2
	// slowLogEntries is the most entries that one reading takes.
	slowLogEntries = 1024

	// A node logs only the first loggedArgumentBytes of an argument, followed by a count of the rest.
	loggedArgumentBytes = 128
)

// moreArguments matches the last argument of an entry whose command had too many to log.
var moreArguments = regexp.MustCompile(`^\.\.\. \(\d+ more arguments\)$`).Match

// slowLog copies tenants' entries from one node's COMMANDLOG to the registry. It has its own connection and
// goroutine, so that it never delays a poll.
type slowLog struct {
	node   *managedNode
	client valkey.Client
	// The entries before the id next, of the node's start runID, have been stored.
	runID string
	next  int64
}

func (l *slowLog) run(ctx context.Context) {
	defer func() {
		if l.client != nil {
			l.client.Close()
		}
	}()
	rc := l.node.reconciler
	failures := failureLog{log: rc.log.With("node", l.node.addr), message: "cannot record the node's slow commands"}
	for {
		select {
		case <-time.After(rc.scaledInterval(slowLogIntervals, fullRatePollNodes)):
		case <-ctx.Done():
			return
		}
		if l.node.last.Load().ok() {
			failures.record(ctx, l.copyNew(ctx))
		}
	}
}

func (l *slowLog) copyNew(ctx context.Context) (err error) {
	rc := l.node.reconciler
	if l.client == nil {
		if l.client, err = survey.Dial(ctx, rc.admin, l.node.addr); err != nil {
			return err
		}
	}
	// A full log can be half a megabyte and is seldom new, so its newest entry is read first.
	runID, entries, err := l.read(ctx, 1)
	if err != nil || len(entries) == 0 || runID == l.runID && entries[0].id < l.next {
		return err
	}
	if runID, entries, err = l.read(ctx, slowLogEntries); err != nil || len(entries) == 0 {
		return err
	}
	var commands []store.SlowCommand
	for _, entry := range entries {
		if c, ok := entry.tenantCommand(); ok && (runID != l.runID || entry.id >= l.next) {
			commands = append(commands, c)
		}
	}
	if len(commands) > 0 {
		ctx, cancel := context.WithTimeout(ctx, registryTimeout)
		defer cancel()
		if err := rc.Store.RecordSlowCommands(ctx, rc.lease, runID, commands); err != nil {
			return err
		}
	}
	l.runID, l.next = runID, entries[0].id+1
	return nil
}

// read returns up to count entries, the newest first, and the node's run_id. Entries' ids start again with
// each run.
func (l *slowLog) read(ctx context.Context, count int) (runID string, entries []logEntry, err error) {
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	replies := l.client.DoMulti(ctx,
		l.client.B().Info().Section("server").Build(),
		l.client.B().Arbitrary("COMMANDLOG", "GET").Args(strconv.Itoa(count), "slow").Build())
	info, err := replies[0].ToString()
	if err != nil {
		return "", nil, fmt.Errorf("INFO: %w", err)
	}
	rows, err := replies[1].ToArray()
	if err != nil {
		return "", nil, fmt.Errorf("COMMANDLOG GET: %w", err)
	}
	entries = make([]logEntry, len(rows))
	for i, row := range rows {
		if entries[i], err = parseLogEntry(row); err != nil {
			return "", nil, err
		}
	}
	return survey.RunID(info), entries, nil
}

// logEntry is an entry as the node gives it. Its args contain tenants' values, so it must not be logged or
// stored.
type logEntry struct {
	id, unixSeconds, microseconds int64
	args                          []string
	clientName                    string
}

func parseLogEntry(row valkey.ValkeyMessage) (e logEntry, err error) {
	malformed := errors.New("COMMANDLOG GET: an entry is not in the form of Valkey 9.1")
	fields, err := row.ToArray()
	if err != nil || len(fields) < 6 {
		return e, malformed
	}
	var errs [5]error
	e.id, errs[0] = fields[0].AsInt64()
	e.unixSeconds, errs[1] = fields[1].AsInt64()
	e.microseconds, errs[2] = fields[2].AsInt64()
	e.args, errs[3] = fields[3].AsStrSlice()
	e.clientName, errs[4] = fields[5].ToString()
	if errors.Join(errs[:]...) != nil {
		return e, malformed
	}
	return e, nil
}

// tenantCommand finds an entry's tenant from the name of the connection. It keeps only the command's name,
// first key and duration. It reports false for an entry that is not a tenant's own command.
//
// The log has what the node ran. So a command that a script calls can be listed beside the script, and a command that
// a gateway serves with a script of its own is listed as that script's EVAL.
func (e logEntry) tenantCommand() (c store.SlowCommand, ok bool) {
	id, err := strconv.ParseInt(strings.TrimLeftFunc(e.clientName, func(r rune) bool { return r < '0' || r > '9' }), 10, 64)
	tenant := snapshot.TenantID(id)
	if err != nil || tenant.ClientName() != e.clientName {
		return c, false
	}
	var args [][]byte
	for _, arg := range e.args {
		args = append(args, []byte(arg))
	}
	if len(args) == 0 {
		return c, false
	}
	spec, _ := command.Commands().Find(args)
	// These commands are the gateway's own. It answers a client's HELLO and SELECT itself, and sends TIME to
	// measure other commands.
	if spec == nil || spec.Name == "hello" || spec.Name == "select" || spec.Name == "time" {
		return c, false
	}
	c = store.SlowCommand{
		Entry: e.id, Tenant: tenant, At: time.Unix(e.unixSeconds, 0), Microseconds: e.microseconds,
		Command: strings.ToUpper(strings.ReplaceAll(spec.Name, "|", " ")),
	}
	key := firstKey(spec, args)
	c.Key, c.KeyCut = key[:min(len(key), loggedArgumentBytes)], len(key) > loggedArgumentBytes
	return c, true
}

// firstKey returns the first key among logged arguments, or nil.
func firstKey(spec *command.Spec, args [][]byte) []byte {
	if !spec.Accepts(len(args)) {
		return nil
	}
	if keys := spec.AppendKeys(nil, args); len(keys) > 0 {
		return keys[0]
	}
	// AppendKeys finds none where there are more keys than the log has kept.
	if len(spec.KeySpecs) > 0 && spec.KeySpecs[0].Counted && moreArguments(args[len(args)-1]) {
		at := spec.KeySpecs[0].Index
		if count, err := strconv.Atoi(string(args[at])); err == nil && count > 0 && at+2 < len(args) {
			return args[at+1]
		}
	}
	return nil
}
