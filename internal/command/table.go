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
	// byShape has the commands, without their subcommands, whose names have each shape.
	// Few share one, so it is quicker than a map.
	byShape [1 << 10][]*Spec
}

// shape sums up a name that is not empty, whatever its letter case.
func shape[Name string | []byte](name Name) int {
	return (int(name[0]&31)<<5 | int(name[len(name)-1]&31)) ^ len(name)&31<<2
}

// Commands returns the table.
var Commands = sync.OnceValue(func() *Table {
	t := &Table{byName: make(map[string]*Spec)}
	rules := overrides()
	for _, facts := range allFacts() {
		spec := &Spec{
			Facts:         facts,
			Index:         len(t.all),
			Own:           isOwn(facts.Name),
			Writes:        listHas(facts.Flags, "write"),
			Reads:         listHas(facts.Flags, "readonly"),
			Grows:         listHas(facts.Flags, "denyoom"),
			NoTransaction: listHas(facts.Flags, "no_multi"),
			NoSignIn:      listHas(facts.Flags, "no_auth"),
		}
		spec.traits = traitsOf(facts.Name)
		parent, _, isSub := strings.Cut(facts.Name, "|")
		spec.rule = classify(facts, rules, parent)
		if isSub {
			t.byName[parent].Subcommands = append(t.byName[parent].Subcommands, spec)
		} else {
			t.byShape[shape(spec.Name)] = append(t.byShape[shape(spec.Name)], spec)
		}
		t.all = append(t.all, spec)
		t.byName[spec.Name] = spec
	}
	return t
})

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
	return slices.Contains(strings.Fields(list), word)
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
	for _, spec := range t.byShape[shape(args[0])] {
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
