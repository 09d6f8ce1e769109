package command

import (
	"slices"
	"strings"
	"sync"
)

// Table holds every command of the engine, and the gateway's own. It is read-only.
type Table struct {
	all    []*Spec
	byName map[string]*Spec
	// byHash has the top-level commands by their nameHash. Few share a hash, so it is quicker than a map.
	byHash [1 << 10][]*Spec
}

// nameHash hashes the first letter, last letter and length of a name that is not empty. It ignores letter case.
func nameHash[Name string | []byte](name Name) int {
	return (int(name[0]&31)<<5 | int(name[len(name)-1]&31)) ^ len(name)&31<<2
}

// Commands returns the table.
var Commands = sync.OnceValue(func() *Table {
	t := &Table{byName: make(map[string]*Spec)}
	specs, rules := ownSpecs(), overrides()
	for _, facts := range engineFacts() {
		specs = append(specs, &Spec{Facts: facts, rule: classify(facts, rules, parentOf(facts.Name))})
	}
	slices.SortFunc(specs, func(a, b *Spec) int { return slices.Compare(strings.Split(a.Name, "|"), strings.Split(b.Name, "|")) })
	for _, spec := range specs {
		t.add(spec)
	}
	return t
})

// add completes a spec that has its facts and its rule, and indexes it. A parent must be added before its subcommands.
func (t *Table) add(spec *Spec) {
	parent := parentOf(spec.Name)
	spec.Index, spec.IsSubcommand = len(t.all), parent != spec.Name
	spec.Writes, spec.Reads = listHas(spec.Flags, "write"), listHas(spec.Flags, "readonly")
	spec.Grows = listHas(spec.Flags, "denyoom")
	spec.NoTransaction, spec.NoSignIn = listHas(spec.Flags, "no_multi"), listHas(spec.Flags, "no_auth")
	wildcard := parent + "|*"
	spec.traits = traitsOf(func(names string) bool {
		return listHas(names, spec.Name) || spec.IsSubcommand && listHas(names, wildcard)
	})
	if spec.IsSubcommand {
		t.byName[parent].Subcommands = append(t.byName[parent].Subcommands, spec)
	} else {
		t.byHash[nameHash(spec.Name)] = append(t.byHash[nameHash(spec.Name)], spec)
	}
	t.all = append(t.all, spec)
	t.byName[spec.Name] = spec
}

// parentOf returns the command that a subcommand belongs to. It returns any other name as it is.
func parentOf(name string) string {
	parent, _, _ := strings.Cut(name, "|")
	return parent
}

// classify returns a command's own rule, or else one that follows from its
// facts, or else the rule for the rest of its parent's subcommands. Where there
// is none, the result refuses the command and has no Note.
func classify(facts Facts, rules map[string]rule, parent string) rule {
	if r, ok := rules[facts.Name]; ok {
		return r
	}
	switch {
	case listHas(facts.Flags, "admin") && rules[parent+"|*"].Note == "":
		return refuse(administers)
	case len(facts.KeySpecs) == 0 || listHas(facts.Categories, "@dangerous"):
		return rules[parent+"|*"]
	case listHas(facts.Flags, "blocking"):
		return rule{Handling: Blocking}
	default:
		return rule{Handling: Forwarded}
	}
}

func listHas(list, word string) bool {
	return strings.Contains(list, word) && slices.Contains(strings.Fields(list), word)
}

// All returns every command in order of name, each followed by its subcommands.
func (t *Table) All() []*Spec { return t.all }

// Named returns the spec whose Name is name, or nil.
func (t *Table) Named(name string) *Spec { return t.byName[name] }

// Find returns the spec for a request, whatever its letter case. For an
// unknown subcommand it returns the parent and false, and for an unknown
// command nil and false.
func (t *Table) Find(args [][]byte) (spec *Spec, known bool) {
	if len(args[0]) == 0 {
		return nil, false
	}
	for _, spec := range t.byHash[nameHash(args[0])] {
		if Is(args[0], spec.Name) {
			return spec.findSubcommand(args)
		}
	}
	return nil, false
}

func (s *Spec) findSubcommand(args [][]byte) (_ *Spec, known bool) {
	if len(s.Subcommands) == 0 || len(args) == 1 {
		return s, true
	}
	for _, sub := range s.Subcommands {
		if Is(args[1], sub.Name[len(s.Name)+1:]) {
			return sub, true
		}
	}
	return s, false
}

// Is reports whether arg is word, which is in lower case, in any letter case.
func Is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}
