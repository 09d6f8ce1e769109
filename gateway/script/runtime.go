package script

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script/lua"
)

//go:embed runtime/*.lua
var runtimeFiles embed.FS

// definition is one Lua statement that declares local variables, or the runtime's main program.
type definition struct {
	code string
	// uses are the global names in the code, each of which is another definition or part of Lua.
	uses []string
	// deferred marks a function that most runs do not call. It is defined by its first call, along with whatever only
	// it uses.
	deferred bool
}

// definitions are found by each name that they declare. The main program is under mainName.
type definitions map[string]*definition

const mainName = "main"

// add reads statements that begin with "local". They are our own, so one that is not Lua is a bug.
func (d definitions) add(sources ...string) {
	for _, source := range sources {
		chunk := mustParse(source)
		def := newDefinition(chunk)
		if chunk.Text(1) == "function" {
			d[chunk.Text(2)] = def
			continue
		}
		for token := 0; token == 0 || chunk.Text(token) == ","; token += 2 {
			d[chunk.Text(token+1)] = def
		}
	}
}

func mustParse(source string) *lua.Chunk {
	chunk, err := lua.Parse(source)
	if err != nil {
		panic(fmt.Sprintf("the runtime of scripts is not Lua: %v in %.80q", err, source))
	}
	return chunk
}

func newDefinition(chunk *lua.Chunk) *definition {
	return &definition{code: chunk.Compact(), uses: slices.Sorted(maps.Keys(chunk.Globals))}
}

// commonDefinitions returns those that are the same for every script.
var commonDefinitions = sync.OnceValue(func() definitions {
	all := make(definitions)
	// Neither call can fail on files that are embedded.
	names, _ := fs.Glob(runtimeFiles, "runtime/*.lua")
	for _, name := range names {
		source, _ := runtimeFiles.ReadFile(name)
		if name == "runtime/main.lua" {
			all[mainName] = newDefinition(mustParse(string(source)))
			continue
		}
		for _, statement := range strings.Split(string(source), "\nlocal ")[1:] {
			all.add("local " + statement)
		}
	}

	all["classify"].deferred, all["finderOf"].deferred, all["spendOnPattern"].deferred = true, true, true

	inViews := maps.Clone(checks)
	maps.Copy(inViews, viewChecks)
	same := func(name string) string { return name }
	all.add(predictedDefinitions()...)
	all.add(anyCommandDefinitions()...)
	all.add(anyFinderDefinitions()...)
	all.add(
		"local libraries = "+table(libraries, lua.Quote),
		"local replacements = "+table(replacements, same),
		"local checks = "+table(inViews, same),
		"local errorMark = "+lua.Quote(route.ScriptMark),
		"local growthMark = "+lua.Quote(route.GrowthMark),
		"local stopText = "+lua.Quote(route.ScriptStopped),
		fmt.Sprintf("local noRoom, roomToFinish = %d, %d", NoRoom, RoomToFinish),
		fmt.Sprintf("local reachAt = %d", 1+len(RunLimits{}.argument())),
		fmt.Sprintf("local givenTag, firstTag = %d, %d", givenTag, firstTag),
	)
	return all
})

func table(entries map[string]string, value func(string) string) string {
	var list []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, tableKey(key)+"="+value(entries[key]))
	}
	return "{" + strings.Join(list, ",") + "}"
}

// program puts definitions together.
type program struct {
	*strings.Builder
	// unwritten loses each definition as it is written.
	unwritten definitions
	// deferred have been declared, and are yet to be given their code.
	deferred map[string]*definition
}

// define writes the definitions of some names, each after those that it uses.
func (p *program) define(names []string) {
	for _, name := range names {
		def := p.unwritten[name]
		if def == nil {
			continue
		}
		maps.DeleteFunc(p.unwritten, func(_ string, other *definition) bool { return other == def })
		if def.deferred {
			p.WriteString("local " + name + "\n")
			p.deferred[name] = def
			continue
		}
		p.define(def.uses)
		p.WriteString(def.code + "\n")
	}
}

// defineDeferred must follow every other definition, so that no variable is made twice. Each
// function that it writes replaces itself with the real one.
func (p *program) defineDeferred() {
	for _, name := range slices.Sorted(maps.Keys(p.deferred)) {
		def := p.deferred[name]
		p.WriteString("function " + name + "(...)\n")
		inner := program{Builder: p.Builder, unwritten: maps.Clone(p.unwritten)}
		inner.define(def.uses)
		p.WriteString(strings.TrimPrefix(def.code, "local ") + " return " + name + "(...)end\n")
	}
}
