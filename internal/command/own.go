package command

import "slices"

// ownFacts describes the commands that only a gateway has, in the engine's terms.
func ownFacts() []Facts {
	return []Facts{
		{Name: "leasehold", Arity: -2, Categories: "@slow"},
		{Name: "leasehold|help", Arity: 2, Flags: "noscript loading stale", Categories: "@slow @connection"},
		{Name: "leasehold|report", Arity: -2, Flags: "noscript loading stale fast", Categories: "@fast @connection"},
	}
}

// allFacts puts the gateway's own commands among the engine's, in order of name.
func allFacts() []Facts {
	engine, own := engineFacts(), ownFacts()
	after := slices.IndexFunc(engine, func(facts Facts) bool { return facts.Name > own[0].Name })
	return slices.Insert(engine, after, own...)
}

func isOwn(name string) bool {
	return slices.ContainsFunc(ownFacts(), func(facts Facts) bool { return facts.Name == name })
}
