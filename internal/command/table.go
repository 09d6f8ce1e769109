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
	var buf [64]byte // longer than any name
	name := appendLower(buf[:0], args[0])
	spec = t.byName[string(name)]
	if spec == nil || len(spec.Subcommands) == 0 || len(args) == 1 {
		return spec, spec != nil
	}
	name = appendLower(append(name, '|'), args[1])
	if sub := t.byName[string(name)]; sub != nil {
		return sub, true
	}
	return spec, false
}

// appendLower appends as much of word as dst has room for. A '|' becomes a
// space, so that a command's name cannot spell a subcommand.
func appendLower(dst, word []byte) []byte {
	for _, c := range word[:min(len(word), cap(dst)-len(dst))] {
		switch {
		case 'A' <= c && c <= 'Z':
			c += 'a' - 'A'
		case c == '|':
			c = ' '
		}
		dst = append(dst, c)
	}
	return dst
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
