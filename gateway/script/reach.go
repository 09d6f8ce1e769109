package script

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// Reach is the keys and databases that a run may use. The zero value is all keys of the one that it starts in.
//
// The engine cannot keep a run to them. A "#!lua" line holds it to a slot, but keys of one slot
// can belong on different clusters, and such a script is refused whole where it could not write.
type Reach struct {
	kind reachKind
	tag  []byte
	// databases is as numberOf, in commands.lua, reads it.
	databases []byte
}

type reachKind uint8

const (
	allTags  reachKind = iota
	givenTag           // Reach.tag
	firstTag           // that of the first key which the run uses
	noTag
)

// Reach returns what the run may use when it goes to a cluster of a map. routedBy is empty, or begins with the key that
// picks its node.
func (i Invocation) Reach(m *route.Map, cluster int, routedBy [][]byte) Reach {
	reach := i.keys(m, routedBy)
	if !i.script.databases.possible {
		return reach
	}
	reach.databases = strconv.AppendInt(nil, int64(max(i.databases, snapshot.DefaultDatabases)), 10)
	for index, number := range m.Numbers(cluster) {
		if index < i.databases {
			reach.databases = fmt.Appendf(reach.databases, " %d=%d", index, number)
		}
	}
	return reach
}

func (i Invocation) keys(m *route.Map, routedBy [][]byte) Reach {
	switch {
	case !m.Sharded():
		return Reach{}
	case !i.declaresKeys && len(m.Clusters) == 1: // Any key that the node accepts belongs there.
		return Reach{kind: firstTag}
	case len(routedBy) == 0:
		return Reach{kind: noTag}
	}
	return Reach{kind: givenTag, tag: keyhash.Tag(routedBy[0])}
}

// appendTo adds the reach to the gateway's argument, as keys.lua reads it.
func (r Reach) appendTo(argument []byte) []byte {
	return slices.Concat(argument, []byte{byte(r.kind)}, r.databases, []byte{';'}, r.tag)
}

const keylessFinder = "noKeys"

// finderOf returns the Lua function that checks a command's keys. spec may be nil.
func finderOf(spec *command.Spec) string {
	if spec == nil || !spec.Offered() {
		return keylessFinder
	}
	// Subcommands that have a key all have it in the same position.
	if i := slices.IndexFunc(spec.Subcommands, func(sub *command.Spec) bool { return len(sub.KeySpecs) > 0 }); i >= 0 {
		spec = spec.Subcommands[i]
	}
	var searches []string
	switch spec.Name {
	case "sort", "sort_ro", "georadius", "georadiusbymember":
		searches = []string{fmt.Sprintf("optionKeys(words,%d)", 1-spec.Arity)}
	case "xread", "xreadgroup":
		searches = []string{"streamKeys(words)"}
	default:
		for _, keys := range spec.KeySpecs {
			if !strings.Contains(keys.Flags, "not_key") {
				searches = append(searches, search(keys))
			}
		}
	}
	switch body := strings.Join(searches, " or "); body {
	case "":
		return keylessFinder
	case search(command.KeySpec{Index: 1, Step: 1}):
		return "firstKey"
	case search(command.KeySpec{Index: 1, Last: -1, Step: 1}):
		return "everyKey"
	default:
		return "function(...) local words = {...} return " + body + " end"
	}
}

// search returns the Lua that checks one group of keys. Its positions start at 1.
func search(keys command.KeySpec) string {
	switch first := keys.Index + 1; {
	case keys.Counted:
		return fmt.Sprintf("counted(words,%d,%d)", first, keys.Step)
	case keys.Last < 0:
		return fmt.Sprintf("span(words,%d,#words-%d,%d)", first, -1-keys.Last, keys.Step)
	default:
		return fmt.Sprintf("span(words,%d,%d,%d)", first, first+keys.Last, keys.Step)
	}
}

// noFinders is the definition that lets a script use any key.
const noFinders = "local finders, finderOf"

// finderDefinition returns the definition that checks a script's keys. What it needs of keys.lua
// is in a function of its own, since one function can have only 200 variables.
func finderDefinition(n needs) string {
	names := maps.Clone(n.commands)
	for literal := range n.literals {
		// A name in a variable most often comes from one of these.
		if n.anyCommand && command.Commands().Named(strings.ToLower(literal)) != nil {
			names[literal] = true
		}
	}
	var entries []string
	for _, spelled := range slices.Sorted(maps.Keys(names)) {
		entries = append(entries, tableKey(spelled)+"="+finderOf(command.Commands().Named(strings.ToLower(spelled))))
	}
	inner := program{Builder: new(strings.Builder), unwritten: maps.Clone(commonDefinitions()), deferred: make(map[string]*definition)}
	delete(inner.unwritten, "argument") // The rest of the runtime has it too.
	inner.unwritten.add("local finders = {" + strings.Join(entries, ",") + "}")
	if !n.anyCommand {
		inner.define([]string{"finders"})
		return noFinders + " = (function() " + inner.String() + " return finders end)()"
	}
	// firstKey has state, and reads KEYS before the script can change them, so it is never deferred.
	inner.define([]string{"firstKey", "finders", "finderOf"})
	inner.defineDeferred()
	return noFinders + " = (function() " + inner.String() + " return finders, finderOf end)()"
}

// anyFinderDefinitions returns what picks the finder of any command. finding has each finder's
// commands between spaces, followed by "=" and its position in allFinders.
func anyFinderDefinitions() []string {
	commands := make(map[string]string)
	for _, spec := range command.Commands().All() {
		if finder := finderOf(spec); finder != keylessFinder && !spec.IsSubcommand {
			commands[finder] += spec.Name + " "
		}
	}
	var finding strings.Builder
	finders := slices.Sorted(maps.Keys(commands))
	for i, finder := range finders {
		fmt.Fprintf(&finding, " %s=%d", commands[finder], i+1)
	}
	return []string{"local finding = '" + finding.String() + "'", "local allFinders = {" + strings.Join(finders, ",") + "}"}
}
