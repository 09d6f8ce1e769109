// Package manual writes docs/commands.md from the command table.
package manual

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/leasehold/internal/command"
)

//go:embed intro.md
var intro string

// Page returns the page, which names every command of the table once.
func Page(table *command.Table) string {
	served, different, refused, own := rows{}, rows{}, rows{}, rows{}
	for _, spec := range table.All() {
		switch {
		case spec.Handling == command.Container:
		case spec.Own:
			own.add(sentence(spec.Note), spec)
		case spec.Handling == command.Refused:
			refused.add(sentence(spec.Note), spec)
		case spec.Note != "":
			different.add(sentence(spec.Note), spec)
		default:
			served.add(group(spec), spec)
		}
	}
	var page strings.Builder
	fmt.Fprintf(&page, intro, served.count()+different.count()+refused.count(), served.count(), different.count(), refused.count())

	page.WriteString("\n## Served\n\n| Group | Commands |\n|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(served)) {
		fmt.Fprintf(&page, "| %s | %s |\n", name, names(served[name]))
	}
	page.WriteString("\n## Served with a difference\n\n| Commands | Difference |\n|---|---|\n")
	different.write(&page)
	page.WriteString("\n## The gateway's own\n\nValkey does not have these, and scripts cannot call them.\n\n| Commands | Use |\n|---|---|\n")
	own.write(&page)
	page.WriteString("\n## Refused\n\nThese get `NOPERM` with the reason. Without the policy `cluster_api`, `CLUSTER` and `CLUSTERSCAN` get a standalone server's\n" +
		"error instead, by which clients choose their mode.\n\n| Commands | Reason |\n|---|---|\n")
	refused.write(&page)
	return page.String()
}

// rows holds commands by the text that they share.
type rows map[string][]*command.Spec

func (r rows) add(text string, spec *command.Spec) { r[text] = append(r[text], spec) }

func (r rows) count() int { return len(slices.Concat(slices.Collect(maps.Values(r))...)) }

// write writes the rows in order of their first commands.
func (r rows) write(page *strings.Builder) {
	for _, text := range slices.SortedFunc(maps.Keys(r), func(a, b string) int { return r[a][0].Index - r[b][0].Index }) {
		fmt.Fprintf(page, "| %s | %s |\n", names(r[text]), text)
	}
}

func sentence(note string) string { return strings.ToUpper(note[:1]) + note[1:] + "." }

// names lists commands, writing a parent once for all of its subcommands.
func names(specs []*command.Spec) string {
	var entries []string
	for len(specs) > 0 {
		parent, _, _ := strings.Cut(specs[0].Name, "|")
		var subcommands []string
		for ; len(specs) > 0 && strings.HasPrefix(specs[0].Name, parent+"|"); specs = specs[1:] {
			subcommands = append(subcommands, specs[0].Name[len(parent)+1:])
		}
		switch len(subcommands) {
		case 0:
			entries, specs = append(entries, parent), specs[1:]
		case 1:
			entries = append(entries, parent+" "+subcommands[0])
		default:
			entries = append(entries, parent+" ("+strings.Join(subcommands, ", ")+")")
		}
	}
	return strings.ToUpper(strings.Join(entries, ", "))
}

// group returns a heading from a command's ACL categories.
func group(spec *command.Spec) string {
	categories := strings.Fields(spec.Categories)
	for _, g := range []struct{ category, heading string }{
		{"@string", "Strings"}, {"@bitmap", "Bitmaps"}, {"@hash", "Hashes"}, {"@list", "Lists"}, {"@set", "Sets"},
		{"@sortedset", "Sorted sets"}, {"@stream", "Streams"}, {"@geo", "Geospatial"}, {"@hyperloglog", "HyperLogLog"},
		{"@pubsub", "Pub/sub"}, {"@scripting", "Scripts"}, {"@transaction", "Transactions"}, {"@keyspace", "Keys"}, {"@read", "Keys"},
	} {
		if slices.Contains(categories, g.category) {
			return g.heading
		}
	}
	return "Connection"
}
