package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/survey"
)

// A node that starts from a dump has keys that tenants have deleted since, and can have a
// deleted tenant's in its successor's database. tenantd cannot remove the file, so it does this:
//
//   - Where there may be one, the ACL file has tenants' and movers' users turned off. The node
//     then serves none of them after a restart, until tenantd has looked.
//   - At its first look after a restart from a dump, it empties the databases that tenants
//     have, and no others. The file stays as it is.
//   - On a node that is set up to save dumps, it spares those that the dump shows to have been
//     their present tenants' already. See owners.go.
//
// A user that nobody can sign in as names the run of the node for which that has been done.
// The name ends in onDisk where there may be a file.

const onDisk = "-disk"

var (
	errUnsynced  = errors.New("it is loading keys, or has keys from its own dump; it gets its users once it has finished, and a replica has synced")
	errUnchecked = errors.New("it has keys from its own dump, and gets its users once the registry has been checked")
)

func (k *Keyring) runPrefix() string { return k.prefix + "run-" }

// facts is a node's INFO and some of its settings, by name.
type facts map[string]string

func (f facts) number(name string) int64 {
	value, _ := strconv.ParseInt(f[name], 10, 64) // 0 where it is missing
	return value
}

func (n *node) readFacts(ctx context.Context) (facts, error) {
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	replies := n.admin.DoMulti(ctx,
		n.admin.B().ConfigGet().Parameter("save", "repl-diskless-load", engine.SanitizeSetting).Build(),
		n.admin.B().Info().Section("server", "persistence", "stats", "replication", "cluster", "keyspace", "commandstats").Build())
	known, err := replies[0].AsStrMap()
	if err != nil {
		return nil, fmt.Errorf("CONFIG GET: %w", err)
	}
	info, err := replies[1].ToString()
	if err != nil {
		return nil, fmt.Errorf("INFO: %w", err)
	}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		known[name] = value
	}
	return known, nil
}

// executed reports whether the node has run a command since it started, or since CONFIG RESETSTAT.
func (f facts) executed(command string) bool { return f["cmdstat_"+command] != "" }

// replicated reports whether the node has had a primary's keys since it started.
func (f facts) replicated() bool {
	return f["master_link_status"] == "up" || f.number("total_net_repl_input_bytes") > 0 && f.number("master_sync_in_progress") == 0
}

// loaded reports whether the node has loaded keys, from a file or from a primary.
func (f facts) loaded() bool { return f.number("rdb_last_load_keys_loaded") > 0 }

// appends reports whether the node starts from an append-only file, which is up to date.
func (f facts) appends() bool { return f.number("aof_enabled") == 1 }

// restartsFromDump reports whether the node is set up to keep its keys in dumps.
func (f facts) restartsFromDump() bool { return f["save"] != "" && !f.appends() }

// writesDumps reports whether the node has written a dump since it started, or is set up to.
func (f facts) writesDumps() bool {
	syncsInMemory := f["repl-diskless-load"] == "swapdb" || f["repl-diskless-load"] == "flush-before-load"
	return f["save"] != "" || f.number("rdb_saves") > 0 || !syncsInMemory && (f["role"] != "master" || f.replicated())
}

// discardDump deals with a restart from a dump, and returns the name of the user that says so.
func (n *node) discardDump(ctx context.Context, plan *plan, f facts) (note string, err error) {
	prefix := n.keeper.Keyring.runPrefix()
	note = prefix + f["run_id"]
	notes := n.userNames(func(name string) bool { return strings.HasPrefix(name, prefix) })
	hadFile := slices.ContainsFunc(notes, func(name string) bool { return strings.HasSuffix(name, onDisk) })
	if !slices.Contains(notes, note) && !slices.Contains(notes, note+onDisk) {
		// One that has users and no note was last kept by an older tenantd, and may have run for years.
		_, hasUsers := n.users[plan.gateway]
		if len(notes) > 0 || !hasUsers {
			if err := n.emptyLoaded(ctx, plan, f); err != nil {
				return "", err
			}
		}
		hadFile = f.loaded() && !f.appends() && (hadFile || len(notes) == 0 && hasUsers || !f.replicated())
	}
	if hadFile || f.writesDumps() {
		note += onDisk
	}
	if _, has := n.users[note]; !has {
		err = n.writeNote(ctx, note, noteRules())
		n.unsaved = true
	}
	return note, err
}

// emptyLoaded empties tenants' databases if their keys came from a dump that may be another's, or long outdated.
func (n *node) emptyLoaded(ctx context.Context, plan *plan, f facts) (err error) {
	switch {
	case f.number("loading") == 1:
		return errUnsynced
	case !f.loaded() || f.replicated() || f.appends():
		return nil
	case f["role"] != "master":
		return errUnsynced
	}
	// ACL LOAD can take a note away from a node that is in service. tenantd has then saved users in this run.
	if f.executed("acl|save") {
		return nil
	}
	var owners string
	if f.restartsFromDump() {
		if owners, err = n.readOwners(ctx); err != nil {
			return err
		}
	}
	spared := strings.Fields(owners)
	var emptied []int
	for _, r := range plan.residents {
		for _, number := range r.Numbers(false) {
			// One that is not ready has never been the tenant's.
			if r.Ready && f["db"+strconv.Itoa(number)] != "" && !slices.Contains(spared, ownership(r, number)) {
				emptied = append(emptied, number)
			}
		}
	}
	if len(emptied) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	// A restored registry may list a cluster that has been put to another use.
	if sure, err := n.keeper.Store.Unchallenged(ctx); !sure {
		return cmp.Or(err, errUnchecked)
	}
	for _, database := range emptied {
		if err := n.flush(ctx, database); err != nil {
			return err
		}
	}
	n.keeper.log.Warn("the node started from a dump that may be outdated or hold former tenants' keys, so databases there are emptied",
		"node", n.addr, "databases", emptied)
	return nil
}

// flush is FLUSHDB, which harms nobody on a node that has only just started.
func (n *node) flush(ctx context.Context, database int) error {
	client, err := survey.Dial(ctx, n.keeper.access(n.worker, database), n.addr)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := do(ctx, client, client.B().Flushdb().Async().Build()).Error(); err != nil {
		return fmt.Errorf("FLUSHDB: %w", err)
	}
	return nil
}

// offInFile reports whether a user must be off in the ACL file of a node whose run has a note.
func (k *Keyring) offInFile(note, name string, r rules) bool {
	return strings.HasSuffix(note, onDisk) && slices.Contains(strings.Fields(r.scope), "on") &&
		(strings.HasPrefix(name, k.tenantsPrefix()) || strings.HasPrefix(name, k.prefix+"mover-"))
}
