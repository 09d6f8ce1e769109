package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/refusal"
)

const (
	// maxKeys is far more keys than any valid object has. It is a bound because the YAML library compares each pair of keys.
	maxKeys = 100
	// maxNodes bounds the values that are read, since aliases can make a small file expand to very many.
	maxNodes = 1_000_000
)

// reader walks a YAML document, and collects its problems.
type reader struct {
	problems Problems
	nodes    int
}

type (
	// field reads the node at a path.
	field  func(path string, node *yaml.Node)
	fields map[string]field
)

// checkKeyCounts reports whether no object in a tree has more than maxKeys keys, and records a problem if one has.
func (r *reader) checkKeyCounts(node *yaml.Node) bool {
	if node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys {
		r.problems.add(node.Line, "there are more than %d fields here; teams and tenants are lists, with a dash before each", maxKeys)
		return false
	}
	return !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !r.checkKeyCounts(child) })
}

// resolve follows an alias. It returns nil for a node that has nothing to read.
func (r *reader) resolve(node *yaml.Node) *yaml.Node {
	r.nodes++
	if r.nodes > maxNodes {
		r.problems.add(0, "with its aliases, the file has more than %d values", maxNodes)
		return nil
	}
	node = cmp.Or(node.Alias, node)
	if node.ShortTag() == "!!null" {
		return nil
	}
	return node
}

func (r *reader) object(node *yaml.Node, at fieldLines, prefix string, known fields) {
	node = r.resolve(node)
	if node == nil {
		return
	}
	expected := func() string { return strings.Join(slices.Sorted(maps.Keys(known)), ", ") }
	if node.Kind != yaml.MappingNode {
		r.problems.add(node.Line, "expected fields here, each as NAME: VALUE, out of %s", expected())
		return
	}
	var given map[string]yaml.Node
	if err := node.Decode(&given); err != nil {
		problem := syntaxProblem(err)
		r.problems.add(cmp.Or(problem.Line, node.Line), "%s", problem.Message)
		return
	}
	for i := 0; i < len(node.Content); i += 2 {
		if key := node.Content[i]; key.ShortTag() == "!!null" { // Decode drops such a key silently.
			r.problems.add(key.Line, "unknown field %q; the fields here are %s", prefix+key.Value, expected())
		}
	}
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		child, name := given[key], strings.ToLower(strings.TrimSpace(key))
		line := child.Line
		for i := 0; i < len(node.Content); i += 2 {
			if node.Content[i].Value == key {
				line = node.Content[i].Line
			}
		}
		switch read := known[name]; {
		case strings.HasPrefix(name, "x-"): // Such keys are for defining anchors.
		case read == nil:
			r.problems.add(line, "unknown field %.80q; the fields here are %s", prefix+key, expected())
		case seen[name]:
			r.problems.add(line, "%s is given twice, in different letter case", prefix+name)
		default:
			seen[name], at[prefix+name] = true, line
			read(prefix+name, &child)
		}
	}
}

func (r *reader) nested(at fieldLines, known fields) field {
	return func(path string, node *yaml.Node) { r.object(node, at, path+".", known) }
}

func (r *reader) each(read func(*yaml.Node)) field {
	return func(path string, given *yaml.Node) {
		node := r.resolve(given)
		if node == nil {
			// An empty list must be explicit, since a file that was cut short also ends like this.
			r.problems.add(given.Line, "%s has no entry; write [] if that is meant", path)
			return
		}
		if node.Kind != yaml.SequenceNode {
			r.problems.add(node.Line, "%s must be a list, with a dash before each entry", path)
			return
		}
		for i := 0; i < len(node.Content) && r.nodes <= maxNodes && len(r.problems) < maxProblems; i++ {
			read(node.Content[i])
		}
	}
}

func value[T any](r *reader, into *T, parse func(string) (T, error)) field {
	return func(path string, given *yaml.Node) {
		node := r.resolve(given)
		if node == nil || node.Kind != yaml.ScalarNode {
			r.problems.add(given.Line, "%s needs one value", path)
		} else if parsed, err := parse(node.Value); err != nil {
			r.problems.add(node.Line, "%s: %v", path, err)
		} else {
			*into = parsed
		}
	}
}

func optional[T any](r *reader, into **T, parse func(string) (T, error)) field {
	return value(r, into, func(text string) (*T, error) {
		parsed, err := parse(text)
		return &parsed, err
	})
}

// check records the errors with which tenantd would refuse an entry.
func (r *reader) check(at fieldLines, err error) {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return
	}
	for _, f := range refused.Fields {
		switch line := at[f.Field]; {
		case len(at) == 1 && len(r.problems) > 0: // it is not an object at all
		case line == 0 && f.Field != "email":
			r.problems.add(at.line(""), "%s is missing", f.Field)
		default:
			r.problems.add(at.line(f.Field), "%s: %s", f.Field, f.Message)
		}
	}
}

// word reads a name, or one of a few choices. It lowers the case, since no valid value has a capital.
func word[T ~string](text string) (T, error) { return T(strings.ToLower(strings.TrimSpace(text))), nil }

func line(text string) (string, error) { return strings.TrimSpace(text), nil }

func boolean(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

// milliseconds reads a duration. It also accepts a plain number, since the field's name gives the unit.
func milliseconds(text string) (int64, error) {
	if n, err := units.ParseCount(text); err == nil {
		return n, nil
	}
	return units.ParseMilliseconds(text)
}
