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

// maxProblems is the most problems that are reported for one file.
const maxProblems = 50

// Problem is something wrong with a file. Line is 0 if it concerns the whole file.
type Problem struct {
	Line    int
	Message string
}

// Problems is the error for a file that has problems. They are in the order of their lines.
type Problems []Problem

func (f *Problems) add(line int, format string, args ...any) {
	// A mistake in a YAML anchor is reported once, however many entries use the anchor.
	if problem := (Problem{line, fmt.Sprintf(format, args...)}); len(*f) < maxProblems && !slices.Contains(*f, problem) {
		*f = append(*f, problem)
	}
}

func (f Problems) err() error {
	if len(f) == 0 {
		return nil
	}
	slices.SortStableFunc(f, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return f
}

func (f Problems) Error() string { return f.In("line ") }

// In returns a line of text for each problem, with prefix before the line's number.
func (f Problems) In(prefix string) string {
	lines := make([]string, len(f))
	for i, problem := range f {
		lines[i] = problem.Message
		if problem.Line > 0 {
			lines[i] = fmt.Sprintf("%s%d: %s", prefix, problem.Line, problem.Message)
		}
	}
	if len(f) == maxProblems {
		lines = append(lines, "there may be more faults")
	}
	return strings.Join(lines, "\n")
}

var lineInError = regexp.MustCompile(`line (\d+): (.*)`)

func syntaxProblem(err error) Problem {
	match := lineInError.FindStringSubmatch(err.Error())
	if match == nil {
		return Problem{0, "the file is not YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")}
	}
	line, _ := strconv.Atoi(match[1]) // they are digits
	if strings.Contains(match[2], "cannot start any token") {
		match[2] += ", such as a tab; indent with spaces"
	}
	return Problem{line, match[2]}
}

// locateSyntaxError finds the line at which a file stops being valid YAML, by a binary search over its prefixes. The
// library names no line for some errors, and for others the line where the enclosing list began.
func locateSyntaxError(text []byte, err error) Problem {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	problem := syntaxProblem(err)
	problem.Line = 1 + sort.Search(len(ends)-1, func(i int) bool {
		// Without the blank lines, a bad character at the end would be reported as a character that is cut short.
		for documents := yaml.NewDecoder(io.MultiReader(bytes.NewReader(text[:ends[i]]), strings.NewReader("\n\n\n"))); ; {
			if sofar := documents.Decode(new(yaml.Node)); sofar != nil {
				return sofar.Error() == err.Error()
			}
		}
	})
	return problem
}

// fieldLines has the line of each of an entry's fields, by the field's path. The entry's own line is under "".
type fieldLines map[string]int

func linesOf(node *yaml.Node) fieldLines { return fieldLines{"": node.Line} }

func (p fieldLines) line(path string) int { return cmp.Or(p[path], p[""]) }
