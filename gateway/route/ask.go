package route

import (
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/gateway/fault"
	"example.com/leasehold/gateway/resp"
)

// Eval returns the call of one of Leasehold's own scripts, which sends the source
// only to a node that does not have it.
func Eval(to Target, script string, keys []string, args ...string) Call {
	sum := sha1.Sum([]byte(script))
	wire := func(name, script string) []byte {
		return resp.AppendCommand(nil, slices.Concat([]string{name, script, strconv.Itoa(len(keys))}, keys, args)...)
	}
	return Call{Wire: wire("EVALSHA", hex.EncodeToString(sum[:])), To: to, Fallback: func() []byte { return wire("EVAL", script) }}
}

// integers returns the reply to one command on each key, after all earlier calls.
// Anything but an integer counts as 0, unless it says that the node was not
// reached: then that is the error, and nothing has changed.
func (l *Line) integers(keys [][]byte, command func(key []byte) []byte) (values []int64, failed []byte) {
	const atOnce = 1024
	l.Drain() // a delayed reply needs l.Faults
	// A fault rule's error would count as 0, and let the command past its checks.
	defer func(faults *fault.Injector) { l.Faults = faults }(l.Faults)
	l.Faults = nil
	defer func(began time.Time) { l.Late += time.Since(began) }(time.Now())
	for chunk := range slices.Chunk(keys, atOnce) {
		calls := make([]Call, len(chunk))
		for i, key := range chunk {
			calls[i] = Call{Wire: command(key), To: l.keys.Target(l.keys.Place(key))}
		}
		for _, reply := range l.Do(calls...) {
			if code := string(resp.ErrorCode(reply)); code == "UNAVAILABLE" || code == "TIMEOUT" {
				return nil, unavailable("the node that holds these keys did not say how large they are")
			}
			value, _ := resp.Integer(reply)
			values = append(values, value)
		}
	}
	return values, nil
}

// Lengths returns the length of each string, or an error reply.
func (l *Line) Lengths(keys [][]byte) (lengths []int64, failed []byte) {
	return l.integers(keys, func(key []byte) []byte { return resp.AppendCommand(nil, []byte("STRLEN"), key) })
}

// Sizes returns about how much memory each key takes, or an error reply.
func (l *Line) Sizes(keys [][]byte) (sizes []int64, failed []byte) {
	return l.integers(keys, func(key []byte) []byte {
		return resp.AppendCommand(nil, []byte("MEMORY"), []byte("USAGE"), key, []byte("SAMPLES"), []byte("64"))
	})
}
