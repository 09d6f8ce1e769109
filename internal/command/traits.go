package command

import (
	"slices"
	"strings"
)

// traits are what the gateway's policies need to know of the commands that it handles itself.
type traits struct {
	// Evaluates says that the command runs one of the tenant's scripts, and ByHash that it
	// names the script by its SHA-1. Compiles says that it only loads one.
	Evaluates, ByHash, Compiles bool
	// Subscribes says that it starts or ends subscriptions, and Publishes that it sends a message.
	Subscribes, Publishes bool
	// WholeKeyspace marks a command on all keys.
	WholeKeyspace bool
	// Rewritten says that a node runs one other command in its place.
	Rewritten bool
	// Steers says that a rate quota delays the command and never refuses it, as
	// it must for one that changes how later ones are taken.
	Steers bool
}

func traitsOf(name string) traits {
	return traits{
		Evaluates:     listHas("eval eval_ro evalsha evalsha_ro", name),
		ByHash:        strings.HasPrefix(name, "evalsha"),
		Compiles:      name == "script|load",
		Subscribes:    strings.HasSuffix(name, "subscribe"),
		Publishes:     listHas("publish spublish", name),
		WholeKeyspace: listHas("dbsize randomkey scan keys flushdb flushall", name),
		Rewritten:     listHas("sort sort_ro copy move flushdb flushall", name),
		// A report matters most while the tenant is throttled.
		Steers: listHas(`auth hello quit reset select multi exec discard watch unwatch client|reply client|tracking
			client|caching unsubscribe punsubscribe sunsubscribe leasehold|report`, name),
	}
}

// AppendDataKeys is AppendKeys without the channels that the engine routes as if they were keys.
func (s *Spec) AppendDataKeys(keys, args [][]byte) [][]byte {
	if s.Subscribes || s.Publishes {
		return keys
	}
	return s.AppendKeys(keys, args)
}

// ReadsUsage reports whether the command reads when or how often a key was used.
func (s *Spec) ReadsUsage() bool { return s.Name == "object|idletime" || s.Name == "object|freq" }

// Flushes reports whether the command deletes every key.
func (s *Spec) Flushes() bool { return s.Name == "flushdb" || s.Name == "flushall" }

// CrossesDatabases reports whether a command may write in another database than the client's.
func (s *Spec) CrossesDatabases(args [][]byte) bool {
	return s.Name == "move" || s.Name == "copy" && slices.ContainsFunc(args[3:], func(option []byte) bool { return Is(option, "db") })
}

// FlushOptions reports whether options are none, SYNC or ASYNC.
func FlushOptions(options [][]byte) bool {
	return len(options) == 0 || len(options) == 1 && (Is(options[0], "sync") || Is(options[0], "async"))
}
