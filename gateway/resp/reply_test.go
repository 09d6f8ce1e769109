package resp

import (
	"slices"
	"strings"
	"testing"
)

const (
	dropped   = "dropped"
	malformed = "malformed"
)

func readReplies(maxBytes int, input pieces) (got []string) {
	reader := ReplyReader{MaxBytes: maxBytes}
	for {
		reply, ok, err := reader.Next()
		switch {
		case err != nil:
			return append(got, malformed)
		case ok && reply.Wire == nil:
			got = append(got, dropped)
		case ok:
			got = append(got, string(reply.Wire))
		default:
			if _, err := reader.Fill(&input); err != nil {
				return got
			}
		}
	}
}

func everyKindOfReply() []string {
	return []string{
		"+OK\r\n", "-ERR no\r\n", ":-1\r\n", "$-1\r\n", "$0\r\n\r\n", "$4\r\n\r\n\r\n\r\n", "*-1\r\n", "*0\r\n",
		"*3\r\n*1\r\n*0\r\n+OK\r\n-ERR inside\r\n", "_\r\n", ",1.5\r\n", "#t\r\n", "(123456789012345678901\r\n",
		"=7\r\ntxt:a\r\n\r\n", "!3\r\nERR\r\n", "%1\r\n+k\r\n~2\r\n:1\r\n:2\r\n", ">2\r\n+a\r\n_\r\n", "|1\r\n+k\r\n+v\r\n:1\r\n",
	}
}

func TestRepliesSplitAtEveryByte(t *testing.T) {
	const limit = 40
	long := "*2\r\n$50\r\n" + strings.Repeat("v", 50) + "\r\n:1\r\n"
	input := strings.Join(everyKindOfReply(), "") + long + "+after\r\n" + "?\r\n"
	want := append(everyKindOfReply(), dropped, "+after\r\n", malformed)
	for i, split := range everySplit([]byte(input)) {
		if got := readReplies(limit, split); !slices.Equal(got, want) {
			t.Fatalf("split %d:\n got %q\nwant %q", i, got, want)
		}
	}
}

func FuzzRepliesReadTheSameHoweverSplit(f *testing.F) {
	for _, reply := range everyKindOfReply() {
		f.Add([]byte(reply), uint8(0))
	}
	f.Fuzz(func(t *testing.T, input []byte, size uint8) {
		const limit = 64
		input = input[:min(len(input), maxLine)]
		whole := readReplies(limit, pieces{input})
		if split := readReplies(limit, slices.Collect(slices.Chunk(input, int(size)+1))); !slices.Equal(whole, split) {
			t.Fatalf("whole: %q\nsplit: %q", whole, split)
		}
		for _, reply := range whole {
			_, body := cutLine([]byte(reply))
			if elements := Elements([]byte(reply)); elements != nil && !slices.Equal(slices.Concat(elements...), body) {
				t.Fatalf("%q has the elements %q", reply, elements)
			}
		}
	})
}

func TestErrorCannotBeEndedEarly(t *testing.T) {
	if got := string(Errorf("ERR %s", "a\r\n+OK")); got != "-ERR a  +OK\r\n" {
		t.Errorf("got %q", got)
	}
}
