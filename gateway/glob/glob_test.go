package glob

import (
	"bytes"
	"math"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		fits          bool
	}{
		{"*", "", true}, {"a*c", "abbc", true}, {"a*c", "abcd", false}, {"?", "", false}, {"[a-c]x", "bx", true}, {"[^a]", "a", false},
		{`\*`, "*", true}, {`\*`, "a", false}, {"__key*@1__:*", "__keyevent@11__:del", false}, {"A", "a", false},
	} {
		if fits, _ := Match([]byte(c.pattern), []byte(c.name), math.MaxInt); fits != c.fits {
			t.Errorf("%q on %q: got %t", c.pattern, c.name, fits)
		}
	}
}

func TestMatchGivesUpAtItsLimit(t *testing.T) {
	const limit = 10_000
	pattern, name := append([]byte("*"), bytes.Repeat([]byte("a"), 500)...), bytes.Repeat([]byte("a"), 1<<20)
	if fits, work := Match(pattern, name, limit); fits || work > 2*limit {
		t.Errorf("got %t after %d steps", fits, work)
	}
}
