package engine

import (
	"iter"
	"strconv"
	"strings"
)

// InfoFields yields the name and the value of each field in a node's reply to INFO, in the node's order.
func InfoFields(info string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(info) {
			name, value, isField := strings.Cut(strings.TrimSpace(line), ":")
			if isField && !yield(name, value) {
				return
			}
		}
	}
}

// InfoIndex returns the number in the name of a repeated field, such as the 3 of "db3" for the prefix "db".
// It reports false for a name of any other form.
func InfoIndex(name, prefix string) (int, bool) {
	digits, found := strings.CutPrefix(name, prefix)
	if !found {
		return 0, false
	}
	index, err := strconv.Atoi(digits)
	return index, err == nil
}

// InfoAttribute returns one attribute of a field's value, such as the "7000" of "ip=::1,port=7000". It
// returns "" if the value has no such attribute.
func InfoAttribute(value, name string) string {
	for pair := range strings.SplitSeq(value, ",") {
		if key, attribute, _ := strings.Cut(pair, "="); key == name {
			return attribute
		}
	}
	return ""
}

// InfoInt returns a value or an attribute as a number, or 0 if it is missing or is not one.
func InfoInt(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}
