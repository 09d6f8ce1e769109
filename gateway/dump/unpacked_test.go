package dump

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestInflationFindsWhatTheEngineCompressed(t *testing.T) {
	node := devtest.PlainValkey(t)
	noise := make([]byte, 1<<20)
	rand.Read(noise)
	for _, c := range []struct {
		command     []string
		least, most int64
	}{
		{[]string{"SET", "short", strings.Repeat("x", 50)}, 50, 50},
		{[]string{"SET", "medium", strings.Repeat("abc", 1000)}, 3000, 3000},
		{[]string{"SETRANGE", "long", "9999999", "x"}, 10_000_000, 10_000_000},
		{[]string{"SET", "noise", string(noise)}, 0, 1000},
		{append([]string{"RPUSH", "list"}, slices.Repeat([]string{strings.Repeat("x", 1000)}, 1000)...), 1_000_000, 1_010_000},
		{[]string{"HSET", "hash", "a", strings.Repeat("a", 70_000), "b", strings.Repeat("b", 30_000)}, 100_000, 100_000},
	} {
		devtest.Check(t, node.Do(t.Context(), c.command...).Error())
		payload, err := node.Do(t.Context(), "DUMP", c.command[1]).AsBytes()
		devtest.Check(t, err)
		if got := UnpackedBytes(payload); got < c.least || got > c.most {
			t.Errorf("%s: got %d, want %d to %d", c.command[1], got, c.least, c.most)
		}
		if want := strings.HasPrefix(c.command[0], "SET"); HoldsString(payload) != want {
			t.Errorf("%s: HoldsString is not %t", c.command[1], want)
		}
	}
}

func TestInflationIsBoundedForAnyPayload(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.SliceOf(rapid.SampledFrom([]byte{0, 1, 2, 5, 0x20, 0x40, 0x7f, 0x80, 0x81, 0xc3, 0xe0, 0xff})).Draw(t, "piece")
		payload := bytes.Repeat(piece, rapid.IntRange(1, 50).Draw(t, "repeats"))
		if got := UnpackedBytes(payload); got < 0 || got > maxRatio*int64(len(payload)) {
			t.Fatalf("got %d for %d bytes", got, len(payload))
		}
	})
}
