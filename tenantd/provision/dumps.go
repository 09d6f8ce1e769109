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

const diskSuffix = "-disk"

var (
	errUnsynced  = errors.New("it is loading keys, or has keys from its own dump; it gets its users once it has finished, and a replica has synced")
	errUnchecked = errors.New("it has keys from its own dump, and gets its users once the registry has been checked")
)

func (k *Keyring) runPrefix() string { return k.prefix + "run-" }

// nodeInfo is a node's INFO and some of its settings, by name.
type nodeInfo map[string]string

func (info nodeInfo) number(name string) int64 {
	value, _ := strconv.ParseInt(info[name], 10, 64) // 0 where it is missing
	return value
}

func (n *managedNode) readInfo(ctx context.Context) (nodeInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	replies := n.adminConn.DoMulti(ctx,
		n.adminConn.B().ConfigGet().Parameter("save", "repl-diskless-load", engine.SanitizeSetting).Build(),
		n.adminConn.B().Info().Section("server", "persistence", "stats", "replication", "cluster", "keyspace", "commandstats").Build())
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
func (info nodeInfo) executed(command string) bool { return info["cmdstat_"+command] != "" }

// replicated reports whether the node has had a primary's keys since it started.
func (info nodeInfo) replicated() bool {
	return info["master_link_status"] == "up" || info.number("total_net_repl_input_bytes") > 0 && info.number("master_sync_in_progress") == 0
}

// loaded reports whether the node has loaded keys, from a file or from a primary.
func (info nodeInfo) loaded() bool { return info.number("rdb_last_load_keys_loaded") > 0 }

// usesAOF reports whether the node starts from an append-only file, which is up to date.
func (info nodeInfo) usesAOF() bool { return info.number("aof_enabled") == 1 }

// restartsFromDump reports whether the node is set up to keep its keys in dumps.
func (info nodeInfo) restartsFromDump() bool { return info["save"] != "" && !info.usesAOF() }

// writesDumps reports whether the node has written a dump since it started, or is set up to.
func (info nodeInfo) writesDumps() bool {
	syncsInMemory := info["repl-diskless-load"] == "swapdb" || info["repl-diskless-load"] == "flush-before-load"
	return info["save"] != "" || info.number("rdb_saves") > 0 || !syncsInMemory && (info["role"] != "master" || info.replicated())
}

// checkDump deals with a restart from a dump, and returns the name of the user that says so.
func (n *managedNode) checkDump(ctx context.Context, plan *plan, info nodeInfo) (note string, err error) {
	prefix := n.reconciler.Keyring.runPrefix()
	note = prefix + info["run_id"]
	notes := n.userNames(func(name string) bool { return strings.HasPrefix(name, prefix) })
	hadFile := slices.ContainsFunc(notes, func(name string) bool { return strings.HasSuffix(name, diskSuffix) })
	if !slices.Contains(notes, note) && !slices.Contains(notes, note+diskSuffix) {
		// One that has users and no note was last kept by an older tenantd, and may have run for years.
		_, hasUsers := n.users[plan.gateway]
		if len(notes) > 0 || !hasUsers {
			if err := n.emptyLoaded(ctx, plan, info); err != nil {
				return "", err
			}
		}
		hadFile = info.loaded() && !info.usesAOF() && (hadFile || len(notes) == 0 && hasUsers || !info.replicated())
	}
	if hadFile || info.writesDumps() {
		note += diskSuffix
	}
	if _, has := n.users[note]; !has {
		err = n.writeNote(ctx, note, noteRules())
		n.aclUnsaved = true
	}
	return note, err
}

// emptyLoaded empties tenants' databases if their keys came from a dump that may be another's, or long outdated.
func (n *managedNode) emptyLoaded(ctx context.Context, plan *plan, info nodeInfo) (err error) {
	switch {
	case info.number("loading") == 1:
		return errUnsynced
	case !info.loaded() || info.replicated() || info.usesAOF():
		return nil
	case info["role"] != "master":
		return errUnsynced
	}
	// ACL LOAD can take a note away from a node that is in service. tenantd has then saved users in this run.
	if info.executed("acl|save") {
		return nil
	}
	var owners string
	if info.restartsFromDump() {
		if owners, err = n.readOwners(ctx); err != nil {
			return err
		}
	}
	spared := strings.Fields(owners)
	var emptied []int
	for _, r := range plan.residents {
		for _, number := range r.Numbers(false) {
			// One that is not ready has never been the tenant's.
			if r.Ready && info["db"+strconv.Itoa(number)] != "" && !slices.Contains(spared, ownership(r, number)) {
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
	if sure, err := n.reconciler.Store.Unchallenged(ctx); !sure {
		return cmp.Or(err, errUnchecked)
	}
	for _, database := range emptied {
		if err := n.flush(ctx, database); err != nil {
			return err
		}
	}
	n.reconciler.log.Warn("the node started from a dump that may be outdated or hold former tenants' keys, so databases there are emptied",
		"node", n.addr, "databases", emptied)
	return nil
}

// flush is FLUSHDB, which harms nobody on a node that has only just started.
func (n *managedNode) flush(ctx context.Context, database int) error {
	client, err := survey.Dial(ctx, n.reconciler.access(n.worker, database), n.addr)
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
	return strings.HasSuffix(note, diskSuffix) && slices.Contains(strings.Fields(r.scope), "on") &&
		(strings.HasPrefix(name, k.tenantsPrefix()) || strings.HasPrefix(name, k.prefix+"mover-"))
}
