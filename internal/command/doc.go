// Package command is the one description of every Valkey command: its keys, its traits, and whether and how tenants
// are served it. Routing, the backend users' allow-lists, the reply to COMMAND and the manual's command page all come
// from it. A command that it does not classify is refused.
//
// Commands returns the table. Each Spec in it is put together from these files:
//
//   - facts_gen.go has what the engine's own COMMAND reply says. It is generated.
//   - overrides.go says how a command is served, where that does not follow from its facts, and which commands have
//     each of the traits that traits.go explains.
//   - own.go has the commands that only a gateway has, one entry each.
//
// Other code tests a trait and does not compare names. It switches on a name only to pick a handler, or a parser for
// the arguments, as keys.go, wait.go and extent.go do.
package command

// The page is made from the table, so the facts must be compiled in first.
//go:generate go run ../../cmd/gencommands facts facts_gen.go
//go:generate go run ../../cmd/gencommands page ../../docs/commands.md
