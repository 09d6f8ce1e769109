package introspect

import (
	"slices"
	"strings"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
)

// offered returns those of specs that tenants can run.
func offered(specs []*command.Spec) []*command.Spec {
	return slices.DeleteFunc(slices.Clone(specs), func(spec *command.Spec) bool { return !spec.Offered() })
}

func topLevelCommands(s *session.Session) []*command.Spec {
	return slices.DeleteFunc(offered(command.Commands().All()), func(spec *command.Spec) bool { return spec.IsSubcommand })
}

// CommandCount answers COMMAND COUNT.
func CommandCount(s *session.Session, _ [][]byte) []byte {
	return resp.AppendInt(nil, len(topLevelCommands(s)))
}

// CommandInfo answers COMMAND and COMMAND INFO.
func CommandInfo(s *session.Session, args [][]byte) []byte {
	var specs []*command.Spec
	for _, name := range args[min(2, len(args)):] {
		specs = append(specs, command.Commands().Named(strings.ToLower(string(resp.Clip(name)))))
	}
	if specs == nil {
		specs = topLevelCommands(s)
	}
	out := resp.AppendArray(nil, len(specs))
	for _, spec := range specs {
		if len(out) > s.Limits.ReplyBytes {
			return resp.Errorf("ERR too many commands are named for one reply")
		}
		if spec == nil || !spec.Offered() {
			out = s.Version.AppendNull(out)
		} else {
			out = appendCommandInfo(out, s.Version, spec)
		}
	}
	return out
}

func appendCommandInfo(out []byte, v resp.Version, spec *command.Spec) []byte {
	out = resp.AppendInt(resp.AppendBulk(resp.AppendArray(out, 10), spec.Name), spec.Arity)
	out = appendStatuses(out, v, spec.Flags)
	out = resp.AppendInt(resp.AppendInt(resp.AppendInt(out, spec.FirstKey), spec.LastKey), spec.Step)
	out = appendStatuses(out, v, spec.Categories)
	tips := strings.Fields(spec.Tips)
	out = resp.AppendBulks(v.AppendSet(out, len(tips)), tips...)
	out = v.AppendSet(out, len(spec.KeySpecs))
	for _, keySpec := range spec.KeySpecs {
		out = appendKeySpec(out, v, keySpec)
	}
	subcommands := offered(spec.Subcommands)
	if len(subcommands) == 0 {
		return v.AppendSet(out, 0) // as Valkey does
	}
	out = resp.AppendArray(out, len(subcommands))
	for _, sub := range subcommands {
		out = appendCommandInfo(out, v, sub)
	}
	return out
}

func appendStatuses(out []byte, v resp.Version, list string) []byte {
	words := strings.Fields(list)
	out = v.AppendSet(out, len(words))
	for _, word := range words {
		out = append(out, resp.Status(word)...)
	}
	return out
}

func appendKeySpec(out []byte, v resp.Version, k command.KeySpec) []byte {
	search := func(name, kind string, fields int) {
		out = resp.AppendBulks(v.AppendMap(resp.AppendBulk(out, name), 2), "type", kind, "spec")
		out = v.AppendMap(out, fields)
	}
	integer := func(name string, n int) { out = resp.AppendInt(resp.AppendBulk(out, name), n) }

	if k.Notes == "" {
		out = v.AppendMap(out, 3)
	} else {
		out = resp.AppendBulks(v.AppendMap(out, 4), "notes", k.Notes)
	}
	out = appendStatuses(resp.AppendBulk(out, "flags"), v, k.Flags)
	switch {
	case k.Keyword != "":
		search("begin_search", "keyword", 2)
		out = resp.AppendBulks(out, "keyword", strings.ToUpper(k.Keyword))
		integer("startfrom", k.Index)
	case k.Index != 0:
		search("begin_search", "index", 1)
		integer("index", k.Index)
	default:
		search("begin_search", "unknown", 0)
	}
	switch {
	case k.Counted:
		search("find_keys", "keynum", 3)
		integer("keynumidx", 0)
		integer("firstkey", 1)
		integer("keystep", k.Step)
	case k.Step != 0:
		search("find_keys", "range", 3)
		integer("lastkey", k.Last)
		integer("keystep", k.Step)
		integer("limit", k.Limit)
	default:
		search("find_keys", "unknown", 0)
	}
	return out
}

// CommandList answers COMMAND LIST.
func CommandList(s *session.Session, args [][]byte) []byte {
	keep := func(*command.Spec) bool { return true }
	switch {
	case len(args) == 2:
	case len(args) != 5 || !command.Is(args[2], "filterby"):
		return resp.SyntaxError()
	case command.Is(args[3], "module"):
		keep = func(*command.Spec) bool { return false }
	case command.Is(args[3], "pattern"):
		keep = func(spec *command.Spec) bool { return matches(args[4], spec.Name) }
	case command.Is(args[3], "aclcat"):
		category := "@" + strings.ToLower(string(resp.Clip(args[4])))
		keep = func(spec *command.Spec) bool { return slices.Contains(strings.Fields(spec.Categories), category) }
	default:
		return resp.SyntaxError()
	}
	var names []string
	for _, spec := range offered(command.Commands().All()) {
		if keep(spec) {
			names = append(names, spec.Name)
		}
	}
	return resp.AppendCommand(nil, names...)
}

// Help answers the HELP of a command that has subcommands.
func Help(s *session.Session, args [][]byte) []byte {
	parent, _ := command.Commands().Find(args[:1])
	lines := [][]byte{resp.Status(strings.ToUpper(parent.Name) + " has these subcommands for tenants:")}
	for _, sub := range offered(parent.Subcommands) {
		lines = append(lines, resp.Status(strings.ToUpper(strings.TrimPrefix(sub.Name, parent.Name+"|"))))
	}
	return resp.Array(lines)
}
