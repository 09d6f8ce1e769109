// Package glob matches names against Valkey's patterns. Like Valkey, and unlike path.Match, it finds a meaning in every pattern.
package glob

import "bytes"

// Match reports whether a name fits a pattern, and about how many bytes of the pattern it has gone
// through to find out. Once those pass limit, it gives up and reports false.
func Match(pattern, name []byte, limit int) (fits bool, work int) {
	// Only the latest star ever needs to take more of the name.
	var afterStar []byte
	starred, taken := false, 0
	for at := 0; at < len(name) && work <= limit; work++ {
		if len(pattern) > 0 && pattern[0] == '*' {
			pattern, afterStar, starred, taken = pattern[1:], pattern[1:], true, at
			if len(pattern) == 0 {
				return true, work
			}
			continue
		}
		rest, ok := cutMatch(pattern, name[at])
		work += len(pattern) - len(rest)
		if ok {
			pattern, at = rest, at+1
		} else if taken++; starred {
			pattern, at = afterStar, taken
		} else {
			return false, work
		}
	}
	return work <= limit && len(bytes.TrimLeft(pattern, "*")) == 0, work
}

// cutMatch reports whether a pattern's first element fits c, and returns the rest.
func cutMatch(pattern []byte, c byte) (rest []byte, ok bool) {
	switch {
	case len(pattern) == 0:
		return nil, false
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == c
	case pattern[0] != '[':
		return pattern[1:], pattern[0] == '?' || pattern[0] == c
	}
	class, negated := bytes.CutPrefix(pattern[1:], []byte("^"))
	for len(class) > 0 && class[0] != ']' {
		low, high, width := class[0], class[0], 1
		if class[0] == '\\' && len(class) > 1 {
			low, high, width = class[1], class[1], 2
		} else if len(class) > 2 && class[1] == '-' {
			low, high, width = min(class[0], class[2]), max(class[0], class[2]), 3
		}
		ok, class = ok || low <= c && c <= high, class[width:]
	}
	return bytes.TrimPrefix(class, []byte("]")), ok != negated
}
