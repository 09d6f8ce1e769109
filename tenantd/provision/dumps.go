package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/survey"
)

// A node that starts from a dump has keys that tenants have deleted since. It can even have a deleted
// tenant's keys in a database that now belongs to another, and a dump that a replica's sync left behind can
// be months old. tenantd cannot remove the file, so it does this:
//
//   - If the node may have a dump, its ACL file is saved with the tenants' and movers' users turned off.
//     After a restart the node then serves none of them until its next poll.
//   - At the first poll after a restart from a dump, a primary's tenant databases are emptied. Other
//     databases and the file are left as they are. A replica gets its users once it has synced.
//   - On a node that is set up to save dumps, a database is spared if the dump shows that it already
//     belonged to its present tenant (owners.go).
//
// A note with the node's run_id records that this has been done for the present start.
//
// Two cases stay exposed until the next poll. A node with no sign of a dump serves one that was put there by
// hand since the last poll. And a replica that syncs from such a node serves that dump to readers.

// diskSuffix ends the name of the note if the node may have a dump on disk.
const diskSuffix = "-disk"

var (
	errUnsynced  = errors.New("it is loading keys, or has keys from its own dump; it gets its users once it has finished, and a replica has synced")
	errUnchecked = errors.New("it has keys from its own dump, and gets its users once the registry has been checked")
)

func (k *Keyring) runPrefix() string { return k.prefix + "run-" }

// nodeInfo has the fields of a node's INFO and some of its settings, by name.
type nodeInfo map[string]string

func (info nodeInfo) number(name string) int64 { return engine.InfoInt(info[name]) }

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
	maps.Insert(known, engine.InfoFields(info))
	return known, nil
}

// executed reports whether the node has run a command since it started, or since CONFIG RESETSTAT.
func (info nodeInfo) executed(command string) bool { return info["cmdstat_"+command] != "" }

// replicated reports whether the node has synced from a primary since it started.
func (info nodeInfo) replicated() bool {
	return info["master_link_status"] == "up" || info.number("total_net_repl_input_bytes") > 0 && info.number("master_sync_in_progress") == 0
}

// loaded reports whether the node has loaded keys, from a file or from a primary.
func (info nodeInfo) loaded() bool { return info.number("rdb_last_load_keys_loaded") > 0 }

// usesAOF reports whether the node starts from an append-only file. Unlike a dump, that is up to date.
func (info nodeInfo) usesAOF() bool { return info.number("aof_enabled") == 1 }

// restartsFromDump reports whether the node is set up to keep its keys in dumps.
func (info nodeInfo) restartsFromDump() bool { return info["save"] != "" && !info.usesAOF() }

// writesDumps reports whether the node has written a dump since it started, or is set up to.
func (info nodeInfo) writesDumps() bool {
	syncsInMemory := info["repl-diskless-load"] == "swapdb" || info["repl-diskless-load"] == "flush-before-load"
	return info["save"] != "" || info.number("rdb_saves") > 0 || !syncsInMemory && (info["role"] != "master" || info.replicated())
}

// checkDump empties outdated databases at the first poll after a node has started. It returns the name of the
// note that records this, and says whether the node may have a dump.
func (n *managedNode) checkDump(ctx context.Context, plan *plan, info nodeInfo) (note string, err error) {
	prefix := n.reconciler.Keyring.runPrefix()
	note = prefix + info["run_id"]
	notes := n.userNames(func(name string) bool { return strings.HasPrefix(name, prefix) })
	hadFile := slices.ContainsFunc(notes, func(name string) bool { return strings.HasSuffix(name, diskSuffix) })
	if !slices.Contains(notes, note) && !slices.Contains(notes, note+diskSuffix) {
		// A node with users but no note at all was last managed by a release that wrote none. It may have
		// been serving for years, so it is not emptied.
		_, hasUsers := n.users[plan.gateway.Name]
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

// emptyLoaded empties the tenants' databases whose keys came from a dump, unless the dump shows that they are
// the same tenant's.
func (n *managedNode) emptyLoaded(ctx context.Context, plan *plan, info nodeInfo) (err error) {
	switch {
	case info.number("loading") == 1:
		return errUnsynced
	case !info.loaded() || info.replicated() || info.usesAOF():
		return nil
	case info["role"] != "master":
		return errUnsynced
	}
	// ACL LOAD can remove the note from a node that is in service. Such a node has had its users saved since
	// it started.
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
			// The keys in a database that is not ready were never the tenant's, and must be left alone.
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
	if sure, err := n.reconciler.Store.NotShownStale(ctx); !sure {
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

// flush empties a database. The side effects of FLUSHDB that wipe.go avoids harm nobody on a node that has
// only just started.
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

// offInFile reports whether a user must be turned off in the ACL file, given the note from checkDump.
func (k *Keyring) offInFile(note, name string, r rules) bool {
	return strings.HasSuffix(note, diskSuffix) && slices.Contains(strings.Fields(r.scope), "on") &&
		(strings.HasPrefix(name, k.tenantsPrefix()) || strings.HasPrefix(name, k.prefix+"mover-"))
}
