package command

import (
	"bytes"
	"slices"
)

// traits are what Leasehold needs to know about a command beyond the engine's facts. Code tests a trait instead of
// comparing the command's name. traitsOf, in overrides.go, lists the commands that have each one.
type traits struct {
	// Scripts.

	// Evaluates says that the command runs one of the tenant's scripts, and ByHash that it names the script by its SHA-1.
	Evaluates, ByHash bool
	// Compiles says that the command loads a script without running it.
	Compiles bool
	// managesScripts marks the subcommands of SCRIPT.
	managesScripts bool
	// MayRunWrites says that the command can run others that write, although the engine does not flag it as a write.
	MayRunWrites bool

	// The state of the connection.

	// RunsTransaction says that the command runs the commands that were queued since MULTI.
	RunsTransaction bool
	// SelectsDatabase says that the commands which follow run in another database.
	SelectsDatabase bool
	// SetsCaching says that the command decides whether the next one's keys are tracked for client-side caching.
	// KeepsCaching says that the command does not use up that decision.
	SetsCaching, KeepsCaching bool
	// NeverThrottled says that a rate quota may delay the command but never refuses it. Refusing a command that changes
	// the connection's state would change the meaning of the commands that are pipelined behind it.
	NeverThrottled bool

	// Pub/sub and administration.

	// Subscribes says that the command starts or ends subscriptions, and Publishes that it sends a message.
	Subscribes, Publishes bool
	// administersTenant says that the command changes something other than keys that the tenant's clients share.
	administersTenant bool
	// NeedsClusterMode says that a standalone Valkey refuses the command, by which clients tell that it is one.
	NeedsClusterMode bool

	// Which keys the command uses.

	// WholeKeyspace says that the command works on all keys, and so on every node.
	WholeKeyspace bool
	// Flushes says that the command deletes every key, and AllDatabases that it does so in every database.
	Flushes, AllDatabases bool
	// TakesCursor says that the command is one step of a scan, of the keyspace or of one key's elements.
	TakesCursor bool
	// HasKeyPatterns says that the command's BY and GET options can read keys that it does not name.
	HasKeyPatterns bool
	// Rewritten says that a node runs one other command in this one's place.
	Rewritten bool

	// What a read does.

	// ReadsStrings says that the reply is the whole value of each key, which is a string.
	ReadsStrings bool
	// HotCacheable says that the hot key cache can answer the command.
	HotCacheable bool
	// ReadsUsage says that the command reads when or how often a key was used.
	ReadsUsage bool
	// MarksUsed says that the command's purpose is to reset the idle times of its keys.
	MarksUsed bool
	// TakesLastID says that "$" among the command's arguments stands for a stream's last ID when the command arrives.
	TakesLastID bool

	// What a write does.

	// Replaces says that the command stores values from its arguments, whatever its keys held before.
	Replaces bool
	// SetsPairs says that the command is the same as a plain SET of each pair of its arguments.
	SetsPairs bool
	// StoresResult says that the command computes a value from other keys and stores it in its first key.
	StoresResult bool
	// StoresIfAsked says that the command stores its result only if an option names a key for it.
	StoresIfAsked bool
	// Pads says that the command can grow a string to an offset that its arguments give. Extent returns that length.
	Pads bool
	// MovesElement says that the command moves an element, which its arguments do not contain, from one list to another.
	MovesElement bool
	// Deletes says that none of the command's keys exists afterwards.
	Deletes bool
	// Renames says that the first key's value moves to the second key.
	Renames bool
	// MovesToDatabase says that the key moves to another database, and hasDBOption that the option DB names the
	// database of the destination.
	MovesToDatabase, hasDBOption bool
	// GrowsWhenFull says that the command can store names or bookkeeping, although the engine runs it when it is out
	// of memory.
	GrowsWhenFull bool
	// persists says that the command removes its key's expiry, and hasPersistOption that the option PERSIST does.
	persists, hasPersistOption bool
	// replayable says that the command overwrites its one key or changes only the key's expiry, and hasSetOptions that
	// it takes SET's options, some of which make the result depend on the old value.
	replayable, hasSetOptions bool
}

// Scripting reports whether the command runs or manages scripts.
func (s *Spec) Scripting() bool { return s.Evaluates || s.managesScripts }

// NeedsWriteAccess reports whether a read-only credential is denied the command.
func (s *Spec) NeedsWriteAccess() bool { return s.Writes || s.Publishes || s.administersTenant }

// ScansKey reports whether the command takes a key, and then a cursor into the key's elements.
func (s *Spec) ScansKey() bool { return s.TakesCursor && !s.WholeKeyspace }

// MayDropExpiry reports whether DropsExpiry holds for some arguments.
func (s *Spec) MayDropExpiry() bool { return s.persists || s.hasPersistOption }

// DropsExpiry reports whether a request keeps its key's value and removes the key's expiry.
func (s *Spec) DropsExpiry(args [][]byte) bool {
	return s.persists || s.hasPersistOption && len(args) == 3 && bytes.EqualFold(args[2], []byte("persist"))
}

// CrossesDatabases reports whether a request may write in another database than the client's.
func (s *Spec) CrossesDatabases(args [][]byte) bool {
	return s.MovesToDatabase || s.hasDBOption && slices.ContainsFunc(args[3:], func(option []byte) bool { return Is(option, "db") })
}

// Replayable reports whether a write can be repeated on another copy of its one key, whatever that copy holds: the
// write leaves both with the same value, or changes only their expiry.
func (s *Spec) Replayable(args [][]byte) bool {
	dependsOnOldValue := func(option []byte) bool {
		return Is(option, "nx") || Is(option, "xx") || Is(option, "ifeq") || Is(option, "keepttl")
	}
	return s.replayable && (!s.hasSetOptions || !slices.ContainsFunc(args[3:], dependsOnOldValue))
}
