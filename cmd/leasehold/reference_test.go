package main

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/alecthomas/kong"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/reference"
	"example.com/leasehold/tenantd/rest"
)

var update = flag.Bool("update", false, "write the manual's reference pages, instead of comparing them")

// The pages are written by a test, since only this package has the servers' flags.
func TestTheReferencePagesAreCurrent(t *testing.T) {
	templates, err := template.New("").Funcs(template.FuncMap{
		"cell": cell, "lower": strings.ToLower, "hasPrefix": strings.HasPrefix, "help": helpOf,
		"verbs": verbsOf, "usage": usageOf, "ownFlags": ownFlagsOf,
	}).ParseGlob("testdata/*.md.tmpl")
	devtest.Check(t, err)
	for name, data := range map[string]any{"routes.md": reference.Of(rest.Document()), "flags.md": newParser(t.Context()).Model} {
		var page bytes.Buffer
		devtest.Check(t, templates.ExecuteTemplate(&page, name+".tmpl", data))
		path := "../../docs/" + name
		if *update {
			devtest.Check(t, os.WriteFile(path, page.Bytes(), 0o644))
		} else if saved, err := os.ReadFile(path); err != nil || !bytes.Equal(saved, page.Bytes()) {
			t.Errorf("docs/%s is out of date: run make generate", name)
		}
	}
}

// cell keeps text within one cell of a table, and from being read as HTML or as emphasis.
func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`, "\n", " ").Replace(text)
}

// helpOf leaves out the default that a flag's help repeats for the terminal.
func helpOf(f *kong.Flag) string { return strings.Replace(f.Help, " (default: "+f.Default+")", "", 1) }

// verbsOf returns the commands under a noun, or the noun if it is a command itself.
func verbsOf(noun *kong.Node) []*kong.Node {
	if noun.Leaf() {
		return []*kong.Node{noun}
	}
	return noun.Children
}

func usageOf(verb *kong.Node) string {
	words := []string{verb.Name}
	if verb.Parent.Type == kong.CommandNode {
		words = []string{verb.Parent.Name, verb.Name}
	}
	for _, argument := range verb.Positional {
		words = append(words, strings.ToUpper(argument.Name))
	}
	return strings.Join(words, " ")
}

// ownFlagsOf leaves out the flags that every command has, which are all that whoami has.
func ownFlagsOf(verb *kong.Node) []*kong.Flag {
	root := verb
	for root.Parent != nil {
		root = root.Parent
	}
	common := root.Children[slices.IndexFunc(root.Children, func(n *kong.Node) bool { return n.Name == "whoami" })].Flags
	return slices.DeleteFunc(slices.Clone(verb.Flags), func(f *kong.Flag) bool {
		return slices.ContainsFunc(common, func(c *kong.Flag) bool { return c.Name == f.Name })
	})
}
