package script

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/script/lua"
	"example.com/leasehold/internal/command"
)

const plainHandler = "forward"

// handlerOf returns the definition, in commands.lua or writes.lua, that runs a command for a script.
func handlerOf(spec *command.Spec) string {
	switch {
	case spec.Publishes:
		return "publish"
	case spec.SelectsDatabase:
		return "selectDatabase"
	case spec.MovesToDatabase:
		return "moveToDatabase"
	case spec.MayDropExpiry():
		return "persist"
	case spec.StoresResult:
		return "storeInFirst"
	case spec.StoresIfAsked:
		return "storeIfAsked"
	case spec.Pads:
		return "pad"
	case spec.MovesElement:
		return "move"
	}
	switch spec.Name {
	case "dump", "restore":
		return spec.Name
	case "rename", "renamenx", "smove":
		return "creepToSecond"
	case "bitop", "xgroup|create", "xgroup|createconsumer":
		return "storeInSecond"
	case "set", "setex", "psetex", "getset":
		return "replace"
	case "xadd", "zadd", "zincrby", "geoadd":
		return "addOrCreate"
	case "mset", "msetnx", "msetex":
		return "addToMany"
	}
	switch {
	case !spec.Writes || !spec.Offered():
		return plainHandler
	case spec.GrowsWhenFull:
		return "creep"
	case !spec.Grows:
		return "remove"
	}
	return "add"
}

// commandDefinitions returns the handlers of the commands that a script spells out, with the quick ones apart.
func commandDefinitions(n needs) []string {
	names := n.commands
	if n.anyCommand {
		names = n.literals // A name in a variable most often comes from one of these.
	}
	var entries, quick []string
	for _, spelled := range slices.Sorted(maps.Keys(names)) {
		spec := command.Commands().Named(strings.ToLower(spelled))
		switch {
		case spec == nil || strings.Contains(spelled, "|"):
		case len(spec.Subcommands) > 0:
			n.anyCommand = true
		case slices.Contains(cost.Predicted(), spec.Name):
			entries = append(entries, tableKey(spelled)+"="+predictedHandler(spec.Name))
		case slices.Contains(strings.Fields(spec.Flags), "fast"):
			quick = append(quick, tableKey(spelled)+"="+handlerOf(spec))
		default:
			entries = append(entries, tableKey(spelled)+"="+handlerOf(spec))
		}
	}
	all := []string{"local commands = {" + strings.Join(entries, ",") + "}", "local quick = {" + strings.Join(quick, ",") + "}"}
	if !n.anyCommand {
		all = append(all, "local classify = "+plainHandler)
	}
	return all
}

func predictedHandler(name string) string { return "predicted_" + strings.ReplaceAll(name, "|", "_") }

// predictedDefinitions returns a handler for each command that is predicted. Each has the
// code for its own command alone, which is several times quicker to call than that for all.
func predictedDefinitions() (all []string) {
	for _, name := range cost.Predicted() {
		all = append(all, fmt.Sprintf("local function %s(...) return predicted(%s, '%s', %s, ...) end",
			predictedHandler(name), cost.Lua(name), name, handlerOf(command.Commands().Named(name))))
	}
	return all
}

func tableKey(text string) string { return "[" + lua.Quote(text) + "]" }

// anyCommandDefinitions returns what finds the handler of any command. handling has " name:N" for
// each that needs one, where N is its position in handlers and "!" follows if the command is
// predicted. A command that has subcommands has "|" for N.
func anyCommandDefinitions() []string {
	var handling strings.Builder
	var handlers []string
	for _, spec := range command.Commands().All() {
		handler, isPredicted := handlerOf(spec), slices.Contains(cost.Predicted(), spec.Name)
		if len(spec.Subcommands) > 0 && spec.Offered() {
			fmt.Fprintf(&handling, " %s:|", spec.Name)
		}
		if handler == plainHandler && !isPredicted || len(spec.Subcommands) > 0 {
			continue
		}
		if !slices.Contains(handlers, handler) {
			handlers = append(handlers, handler)
		}
		fmt.Fprintf(&handling, " %s:%d", spec.Name, slices.Index(handlers, handler)+1)
		if isPredicted {
			handling.WriteByte('!')
		}
	}
	return []string{
		"local handling = " + lua.Quote(handling.String()),
		"local handlers = {" + strings.Join(handlers, ",") + "}",
		"local predictAny = " + cost.Lua(cost.Predicted()...),
	}
}
