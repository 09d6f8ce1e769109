package resp

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// pieces gives its input in the reads that it is cut into.
type pieces [][]byte

func (p *pieces) Read(b []byte) (int, error) {
	for len(*p) > 0 && len((*p)[0]) == 0 {
		*p = (*p)[1:]
	}
	if len(*p) == 0 {
		return 0, io.EOF
	}
	n := copy(b, (*p)[0])
	(*p)[0] = (*p)[0][n:]
	return n, nil
}

// everySplit returns input cut in two at each byte, and cut at all of them.
func everySplit(input []byte) []pieces {
	splits := []pieces{slices.Collect(slices.Chunk(input, 1))}
	for at := range len(input) + 1 {
		splits = append(splits, pieces{input[:at], input[at:]})
	}
	return splits
}

var smallLimits = Limits{ArgumentBytes: 32, RequestBytes: 96, Arguments: 8}

// readRequests describes each request in the input, and then the error if any.
func readRequests(t *testing.T, limits Limits, input pieces) (got []string) {
	t.Helper()
	reader := RequestReader{Limits: limits}
	for {
		req, ok, err := reader.Next()
		switch {
		case err != nil:
			return append(got, err.Error())
		case ok:
			if want := AppendCommand(nil, req.Args...); !bytes.Equal(req.Wire, want) {
				t.Fatalf("a node would get %q for the arguments %q", req.Wire, req.Args)
			}
			got = append(got, fmt.Sprintf("%q", req.Args))
		default:
			if _, err := reader.Fill(&input); err != nil {
				return got
			}
		}
	}
}

func requestCases() map[string][]string {
	refused := func(text string) []string { return []string{"Protocol error: " + text} }
	full := "$32\r\n" + strings.Repeat("v", 32) + "\r\n"
	return map[string][]string{
		"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*1\r\n$4\r\nPING\r\n": {`["GET" "k"]`, `["PING"]`},
		"*2\r\n$0\r\n\r\n$6\r\n\r\n$1\r\n\r\n":               {`["" "\r\n$1\r\n"]`},
		"*0\r\n*-1\r\n\r\n\n  \r\nPING\n":                    {`["PING"]`},
		"set  k\t\"a b\\x41\\n\" 'it\\'s' \"\"\r\n":          {`["set" "k" "a bA\n" "it's" ""]`},
		"PING\r\n*2\r\n$3\r\nGET\r\n$1\r\nk":                 {`["PING"]`},
		"PING\r\n*x\r\nPING\r\n":                             {`["PING"]`, "Protocol error: invalid multibulk length"},

		"*9\r\n":                         refused("invalid multibulk length"),
		"*+1\r\n":                        refused("invalid multibulk length"),
		"*99999999999999999999\r\n":      refused("invalid multibulk length"),
		"*1\r\n$33\r\n":                  refused("invalid bulk length"),
		"*1\r\n$-1\r\n":                  refused("invalid bulk length"),
		"*1\r\n$01\r\n":                  refused("invalid bulk length"),
		"*1\r\n$9223372036854775807\r\n": refused("invalid bulk length"),
		"*3\r\n" + full + full + full:    refused("invalid bulk length"),
		"*1\r\n+OK\r\n":                  refused("expected '$', got '+'"),
		"*1\r\n$1\r\nab\r\n":             refused("invalid CRLF in request"),
		"*1\rx":                          refused("invalid CRLF in request"),
		"GET \"k\r\n":                    refused("unbalanced quotes in request"),
		"1 2 3 4 5 6 7 8 9\n":            refused("invalid multibulk length"),
		strings.Repeat("a", 97):          refused("too big inline request"),
		"*" + strings.Repeat("1", 97):    refused("too big mbulk count string"),
	}
}

func TestRequestsSplitAtEveryByte(t *testing.T) {
	for input, want := range requestCases() {
		for _, split := range everySplit([]byte(input)) {
			cut := fmt.Sprintf("%q", split)
			if got := readRequests(t, smallLimits, split); !slices.Equal(got, want) {
				t.Fatalf("%s\n got %s\nwant %s", cut, got, want)
			}
		}
	}
}

func FuzzRequestsReadTheSameHoweverSplit(f *testing.F) {
	for input := range requestCases() {
		f.Add([]byte(input), uint8(1))
	}
	f.Fuzz(func(t *testing.T, input []byte, size uint8) {
		whole := readRequests(t, smallLimits, pieces{input})
		if split := readRequests(t, smallLimits, slices.Collect(slices.Chunk(input, int(size)+1))); !slices.Equal(whole, split) {
			t.Fatalf("whole: %s\nsplit: %s", whole, split)
		}
	})
}

func TestBufferFollowsTheBytesReceived(t *testing.T) {
	reader := RequestReader{Limits: Limits{ArgumentBytes: 32 << 20, RequestBytes: 64 << 20, Arguments: 1 << 20}}
	feed := func(input string) (requests int) {
		for src := strings.NewReader(input); src.Len() > 0; {
			if _, err := reader.Fill(src); err != nil {
				t.Fatal(err)
			}
			if _, ok, err := reader.Next(); err != nil {
				t.Fatal(err)
			} else if ok {
				requests++
			}
		}
		return requests
	}
	if feed("*1\r\n$8388608\r\n"); cap(reader.data) > firstBuffer {
		t.Errorf("a declared length took %d bytes", cap(reader.data))
	}
	if n := feed(strings.Repeat("v", 8<<20)+"\r\n") + feed("PING\r\n"); n != 2 || cap(reader.data) > LargeBytes {
		t.Errorf("after %d requests, of which the last was small, the buffer is %d bytes", n, cap(reader.data))
	}
}

func TestParseIntIsAsStrictAsValkey(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "-7": -7, "9223372036854775807": 1<<63 - 1, "-9223372036854775808": -1 << 63} {
		if got, ok := ParseInt([]byte(text)); !ok || got != want {
			t.Errorf("%s gave %d, %t", text, got, ok)
		}
	}
	for _, text := range []string{"", "-", "-0", "00", "+1", " 1", "1.0", "9223372036854775808", "-9223372036854775809"} {
		if got, ok := ParseInt([]byte(text)); ok {
			t.Errorf("%q gave %d", text, got)
		}
	}
}
