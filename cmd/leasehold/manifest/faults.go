package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFaults is as many as anybody reads.
const maxFaults = 50

// Fault is something wrong with a file. Line is 0 where it is about the whole.
type Fault struct {
	Line    int
	Message string
}

// Faults are in the order of their lines.
type Faults []Fault

func (f *Faults) add(line int, format string, args ...any) {
	// Whatever several entries take from one anchor is wrong only once.
	if fault := (Fault{line, fmt.Sprintf(format, args...)}); len(*f) < maxFaults && !slices.Contains(*f, fault) {
		*f = append(*f, fault)
	}
}

func (f Faults) err() error {
	if len(f) == 0 {
		return nil
	}
	slices.SortStableFunc(f, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
	return f
}

func (f Faults) Error() string { return f.In("line ") }

// In gives a line for each fault, with a prefix before its number.
func (f Faults) In(prefix string) string {
	lines := make([]string, len(f))
	for i, fault := range f {
		if lines[i] = fault.Message; fault.Line > 0 {
			lines[i] = fmt.Sprintf("%s%d: %s", prefix, fault.Line, fault.Message)
		}
	}
	if len(f) == maxFaults {
		lines = append(lines, "there may be more faults")
	}
	return strings.Join(lines, "\n")
}

var lineInError = regexp.MustCompile(`line (\d+): (.*)`)

func syntaxFault(err error) Fault {
	match := lineInError.FindStringSubmatch(err.Error())
	if match == nil {
		return Fault{0, "the file is not YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")}
	}
	line, _ := strconv.Atoi(match[1]) // they are digits
	if strings.Contains(match[2], "cannot start any token") {
		match[2] += ", such as a tab; indent with spaces"
	}
	return Fault{line, match[2]}
}

// locate finds the line at which a file stops being YAML. The library names none for some
// faults, and for others the one where the enclosing list began.
func locate(text []byte, err error) Fault {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	fault := syntaxFault(err)
	fault.Line = 1 + sort.Search(len(ends)-1, func(i int) bool {
		// The blank lines keep a bad character at the end from counting as one that is cut short.
		for documents := yaml.NewDecoder(io.MultiReader(bytes.NewReader(text[:ends[i]]), strings.NewReader("\n\n\n"))); ; {
			if sofar := documents.Decode(new(yaml.Node)); sofar != nil {
				return sofar.Error() == err.Error()
			}
		}
	})
	return fault
}

// place has the line of each of an entry's fields by its path, and its own under "".
type place map[string]int

func placeOf(node *yaml.Node) place { return place{"": node.Line} }

func (p place) line(path string) int { return cmp.Or(p[path], p[""]) }
