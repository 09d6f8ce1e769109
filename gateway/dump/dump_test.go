package dump

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/rdb"
)

func seal(t testing.TB, value string) []byte {
	t.Helper()
	body, err := hex.DecodeString(strings.ReplaceAll(value, " ", "") + "0b00")
	devtest.Check(t, err)
	return binary.LittleEndian.AppendUint64(body, rdb.Checksum(0, body))
}

func TestMadeUpPayloadsAreHarmfulOnlyIfNoDumpCouldGiveThem(t *testing.T) {
	node := devtest.PlainValkey(t)
	for name, c := range map[string]struct {
		value   string
		harmful bool
	}{
		"a listpack":                  {"11 0f 0f000000 0200 816102 83696e6604 ff", false},
		"a listpack with nan":         {"11 0f 0f000000 0200 816102 836e616e04 ff", true},
		"a listpack out of order":     {"11 11 11000000 0400 816102 0201 816202 0101 ff", true},
		"a listpack with a twin":      {"11 11 11000000 0400 816102 0101 816102 0101 ff", true},
		"a ziplist":                   {"0c 17 17000000 14000000 0400 000161 03c018fc 040162 03f3 ff", false},
		"a ziplist with nan":          {"0c 13 13000000 0d000000 0200 000161 03036e616e ff", true},
		"a set":                       {"02 02 0161 0162", false},
		"a set that claims millions":  {"02 8004000000 0161 0162", true},
		"a hash that claims millions": {"04 8004000000 0161 0162", true},
	} {
		payload := seal(t, c.value)
		if Harmful(payload) != c.harmful {
			t.Errorf("%s: harmful is not %t", name, c.harmful)
		}
		if !c.harmful {
			devtest.Check(t, node.Do(t.Context(), "RESTORE", name, "0", string(payload)).Error())
		}
		if payload[len(payload)-1]++; Harmful(payload) {
			t.Errorf("%s with a wrong checksum is the node's to refuse", name)
		}
	}
}

func TestNoDumpOfASortedSetIsHarmful(t *testing.T) {
	node := devtest.PlainValkey(t)
	devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "zset-max-listpack-value", "100000").Error())
	random := rand.New(rand.NewPCG(1, 1))
	number := func() string { return strconv.FormatInt((random.Int64()-math.MaxInt64/2)>>random.IntN(63), 10) }
	for round := range 300 {
		words := []string{"ZADD", strconv.Itoa(round)}
		for range 1 + random.IntN(150) {
			score := []string{number(), number() + ".5", "0", "-0", "inf", "-inf", "1e300", "5e-324"}[random.IntN(8)]
			length := []int{0, 62, 124, 4094, 16_376}[random.IntN(2+round%4)] + random.IntN(4)
			words = append(words, score, []string{number(), strings.Repeat("m", length)}[random.IntN(2)])
		}
		devtest.Check(t, node.Do(t.Context(), words...).Error())
		payload, err := node.Do(t.Context(), "DUMP", words[1]).AsBytes()
		if err != nil || !HasChecksum(payload) || Harmful(payload) {
			t.Fatalf("round %d: the dump of type %d is refused: %v", round, payload[0], err)
		}
	}
}

func FuzzHarmful(f *testing.F) {
	f.Add(seal(f, "11 0f 0f000000 0200 816102 836e616e04 ff"))
	f.Add(seal(f, "0c 13 13000000 0d000000 0200 000161 03036e616e ff"))
	f.Add(seal(f, "11 c3 05 0a 0061 e00000"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if Harmful(payload) && !HasChecksum(payload) {
			t.Error("a payload with a wrong checksum is harmful")
		}
	})
}
