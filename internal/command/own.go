package command

import (
	"slices"
	"strings"
)

// ownFacts describes the commands that a gateway has and a node does not, in the engine's terms.
func ownFacts() []Facts {
	facts := []Facts{
		{Name: "leasehold", Arity: -2, Categories: "@slow"},
		{Name: "leasehold|help", Arity: 2, Flags: "noscript loading stale", Categories: "@slow @connection"},
		{Name: "leasehold|report", Arity: -2, Flags: "noscript loading stale fast", Categories: "@fast @connection"},
		{Name: "sentinel", Arity: -2, Categories: "@slow"},
	}
	for arity, names := range map[int]string{
		2: "help masters primaries",
		3: "get-master-addr-by-name get-primary-addr-by-name master primary replicas sentinels slaves",
	} {
		for name := range strings.FieldsSeq(names) {
			facts = append(facts, Facts{Name: "sentinel|" + name, Arity: arity, Flags: "noscript loading stale", Categories: "@slow @connection"})
		}
	}
	return facts
}

// allFacts puts the gateway's own commands among the engine's, in order of name.
func allFacts() []Facts {
	all := slices.Concat(engineFacts(), ownFacts())
	slices.SortFunc(all, func(a, b Facts) int { return slices.Compare(strings.Split(a.Name, "|"), strings.Split(b.Name, "|")) })
	return all
}

func isOwn(name string) bool {
	parent, _, _ := strings.Cut(name, "|")
	return parent == "leasehold" || parent == "sentinel"
}
