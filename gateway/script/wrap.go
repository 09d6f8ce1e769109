package script

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/script/lua"
	"example.com/leasehold/internal/snapshot"
)

// Rewritten code may be this many times as long as the source, and so many bytes more.
const (
	maxExpansion   = 4
	expansionBytes = 256 << 10
)

// cutShebang separates a first line such as "#!lua flags=no-writes", which must
// stay first, from the code.
func cutShebang(source []byte) (shebang, code []byte) {
	if !bytes.HasPrefix(source, []byte("#!")) {
		return nil, source
	}
	end := bytes.IndexByte(source, '\n') + 1
	if end == 0 {
		end = len(source) // the engine will refuse it
	}
	return source[:end], source[end:]
}

// compileOnly returns a script that compiles source and runs none of it.
func compileOnly(source []byte) []byte {
	shebang, code := cutShebang(source)
	return slices.Concat(shebang, []byte("do return end; "), code)
}

// wrap returns source as it runs for a tenant. The script comes first, on its own lines, and
// the runtime follows: so the script sees none of its variables but one, and every line past
// the script's last is known to be the runtime's.
func wrap(tenant snapshot.TenantID, source []byte) (*Script, *lua.Error) {
	shebang, code := cutShebang(source)
	firstLine := 1 + bytes.Count(shebang, []byte("\n"))
	chunk, err := lua.Parse(string(code))
	if err != nil {
		err.Line += firstLine - 1
		return nil, err
	}
	w := rewrite(chunk)
	switch {
	case w.out.Len() > maxExpansion*len(code)+expansionBytes:
		return nil, &lua.Error{Line: firstLine, Reason: "it has too many operations that must be checked", TooComplex: true}
	case w.crowded && w.carrier == "":
		return nil, &lua.Error{Line: firstLine, Reason: "it hides both KEYS and ARGV, and has a function with 60 upvalues", TooComplex: true}
	}

	parameters := ""
	if chunk.Main.Scope.UsesVararg {
		parameters = "..."
	}
	// The space keeps a CR at the end of the code from making one line break with the LF.
	head := fmt.Appendf(nil, "%slocal %s local script=function(%s) %s \nend local run\n", shebang, w.local, parameters, w.out.String())

	all, prefix := maps.Clone(commonDefinitions()), tenant.ChannelPrefix()
	all.add(commandDefinitions(w.needs)...)
	all.add(
		fmt.Sprintf("local firstLine, lastLine, usesJSON = %d, %d, %t", firstLine, firstLine-1+lua.Lines(chunk.Source), w.sharedJSON),
		fmt.Sprintf("local maySeed = %t", bytes.Contains(code, []byte("randomseed"))),
		"local channels, shardChannels = "+lua.Quote(prefix+string(pubsub.Channels))+", "+lua.Quote(prefix+string(pubsub.ShardChannels)),
	)
	withFinders := func(finders string) variant {
		own := maps.Clone(all)
		own.add(finders)
		runtime := w.runtime(own)
		return variant{runtime: runtime, sha: SHA(slices.Concat(head, runtime))}
	}
	return &Script{
		SHA: SHA(source), Source: bytes.Clone(source), head: head, databases: w.databaseUse(),
		free: withFinders(noFinders), confined: withFinders(finderDefinition(w.needs)),
	}, nil
}

// runtime returns what follows the rewritten script. It uses up the definitions.
func (w *rewriter) runtime(all definitions) []byte {
	var out strings.Builder
	fields := slices.Sorted(maps.Keys(w.fields))
	main := all[mainName]
	runtime := program{Builder: &out, unwritten: all, deferred: make(map[string]*definition)}
	runtime.define(fields)
	runtime.define(main.uses)
	runtime.defineDeferred()
	out.WriteString("run={fuel=40000")
	for _, field := range fields {
		fmt.Fprintf(&out, ",%[1]s=%[1]s", field)
	}
	fmt.Fprintf(&out, "} %s=run\n", w.local)
	if w.crowded {
		fmt.Fprintf(&out, "setmetatable(%s,{__index={%s=run}})\n", w.carrier, w.local)
	}
	out.WriteString(main.code)
	return []byte(out.String())
}
