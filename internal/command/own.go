package command

// OwnCommand describes a command that a gateway has and Valkey does not. It is served by the handler of the same name
// in gateway/handler, and never reaches a node.
type OwnCommand struct {
	// Name and Arity are as in Facts. The table gets an entry for a subcommand's parent too.
	Name  string
	Arity int
	// Fast gives the command the flag "fast" and the category "@fast" in the reply to COMMAND.
	Fast bool
	// Note says what the command does, for the manual.
	Note string
	// Example is the arguments that tests send, in the notation of example/forms.txt.
	Example string
}

// OwnCommands returns the gateway's own commands, in any order.
func OwnCommands() []OwnCommand {
	return []OwnCommand{
		{Name: "leasehold|help", Arity: 2, Note: "it lists the subcommands"},
		{Name: "leasehold|report", Arity: -2, Fast: true, Note: reportNote, Example: "?requests,%count ?timeouts,%count ?novel,%word"},

		{Name: "sentinel|get-master-addr-by-name", Arity: 3, Note: sentinelNote, Example: "%word"},
		{Name: "sentinel|get-primary-addr-by-name", Arity: 3, Note: sentinelNote, Example: "%word"},
		{Name: "sentinel|help", Arity: 2, Note: sentinelNote},
		{Name: "sentinel|master", Arity: 3, Note: sentinelNote, Example: "%word"},
		{Name: "sentinel|masters", Arity: 2, Note: sentinelNote},
		{Name: "sentinel|primaries", Arity: 2, Note: sentinelNote},
		{Name: "sentinel|primary", Arity: 3, Note: sentinelNote, Example: "%word"},
		{Name: "sentinel|replicas", Arity: 3, Note: sentinelNote, Example: "%word"},
		{Name: "sentinel|sentinels", Arity: 3, Note: sentinelNote, Example: "%word"},
		{Name: "sentinel|slaves", Arity: 3, Note: sentinelNote, Example: "%word"},
	}
}

// facts describes the command as the engine would.
func (c OwnCommand) facts() Facts {
	facts := Facts{Name: c.Name, Arity: c.Arity, Flags: "noscript loading stale", Categories: "@slow @connection"}
	if c.Fast {
		facts.Flags, facts.Categories = facts.Flags+" fast", "@fast @connection"
	}
	return facts
}

// ownSpecs returns the table's entries for OwnCommands and for their parents.
func ownSpecs() (specs []*Spec) {
	hasEntry := make(map[string]bool)
	for _, c := range OwnCommands() {
		specs = append(specs, &Spec{Facts: c.facts(), rule: handle(c.Note), Own: true})
		if parent := parentOf(c.Name); parent != c.Name && !hasEntry[parent] {
			hasEntry[parent] = true
			specs = append(specs, &Spec{Facts: Facts{Name: parent, Arity: -2, Categories: "@slow"}, rule: rule{Handling: Container}, Own: true})
		}
	}
	return specs
}
