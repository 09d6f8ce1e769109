// Package enginefacts reads what a running Valkey says about its commands, to
// generate the command table and to check it.
package enginefacts

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/command"
)

// Read returns every command in order of name, each followed by its subcommands.
func Read(ctx context.Context, client valkey.Client) ([]command.Facts, error) {
	entries, err := client.Do(ctx, client.B().Command().Build()).ToArray()
	if err != nil {
		return nil, fmt.Errorf("COMMAND: %w", err)
	}
	var d decoder
	return d.commands(entries), d.err
}

// decoder keeps the first error, so that the shape of the reply shows in the code.
type decoder struct{ err error }

func get[T any](d *decoder, read func() (T, error)) T {
	value, err := read()
	if d.err == nil && err != nil {
		d.err = fmt.Errorf("decode COMMAND: %w", err)
	}
	return value
}

func (d *decoder) number(m valkey.ValkeyMessage) int  { return int(get(d, m.AsInt64)) }
func (d *decoder) text(m valkey.ValkeyMessage) string { return get(d, m.ToString) }
func (d *decoder) words(m valkey.ValkeyMessage) string {
	return strings.Join(get(d, m.AsStrSlice), " ")
}
func (d *decoder) fields(m valkey.ValkeyMessage) map[string]valkey.ValkeyMessage {
	return get(d, m.AsMap)
}

func (d *decoder) commands(entries []valkey.ValkeyMessage) []command.Facts {
	var groups [][]command.Facts
	for _, entry := range entries {
		f := get(d, entry.ToArray)
		facts := command.Facts{
			Name: d.text(f[0]), Arity: d.number(f[1]), Flags: d.words(f[2]),
			FirstKey: d.number(f[3]), LastKey: d.number(f[4]), Step: d.number(f[5]),
			Categories: d.words(f[6]), Tips: d.words(f[7]),
		}
		for _, spec := range get(d, f[8].ToArray) {
			facts.KeySpecs = append(facts.KeySpecs, d.keySpec(d.fields(spec)))
		}
		groups = append(groups, append([]command.Facts{facts}, d.commands(get(d, f[9].ToArray))...))
	}
	slices.SortFunc(groups, func(a, b []command.Facts) int { return strings.Compare(a[0].Name, b[0].Name) })
	return slices.Concat(groups...)
}

func (d *decoder) keySpec(fields map[string]valkey.ValkeyMessage) command.KeySpec {
	spec := command.KeySpec{Flags: d.words(fields["flags"])}
	if notes, ok := fields["notes"]; ok {
		spec.Notes = d.text(notes)
	}
	begin, find := d.fields(fields["begin_search"]), d.fields(fields["find_keys"])
	switch how := d.fields(begin["spec"]); d.text(begin["type"]) {
	case "index":
		spec.Index = d.number(how["index"])
	case "keyword":
		spec.Index, spec.Keyword = d.number(how["startfrom"]), strings.ToLower(d.text(how["keyword"]))
	}
	switch how := d.fields(find["spec"]); d.text(find["type"]) {
	case "range":
		spec.Last, spec.Step, spec.Limit = d.number(how["lastkey"]), d.number(how["keystep"]), d.number(how["limit"])
	case "keynum":
		spec.Counted, spec.Step = true, d.number(how["keystep"])
		if d.number(how["keynumidx"]) != 0 || d.number(how["firstkey"]) != 1 {
			d.err = fmt.Errorf("a key count is not directly before its keys: %v", how)
		}
	}
	return spec
}
