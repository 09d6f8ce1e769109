package route

import (
	"crypto/sha1"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
)

// Eval returns the call of one of Leasehold's own scripts, which sends the source
// only to a node that does not have it.
func Eval(to Target, script string, keys []string, args ...string) Call {
	sum := sha1.Sum([]byte(script))
	wire := func(name, script string) []byte {
		return resp.AppendCommand(nil, slices.Concat([]string{name, script, strconv.Itoa(len(keys))}, keys, args)...)
	}
	return Call{Wire: wire("EVALSHA", hex.EncodeToString(sum[:])), To: to, Scope: OnNode, Fallback: func() []byte { return wire("EVAL", script) }}
}

// beginQuery prepares the router for queries that must be answered before a command is sent, and returns the function
// that ends them. The queries follow all earlier calls, and their time comes out of the command's deadline.
func (r *Router) beginQuery() (end func()) {
	r.Drain() // a delayed reply needs r.Faults
	// A fault rule's error would count as 0, and let the command past its checks.
	faults, trouble, began := r.Faults, r.Trouble, time.Now()
	r.Faults, r.Trouble = nil, nil
	return func() { r.Faults, r.Trouble, r.Late = faults, trouble, r.Late+time.Since(began) }
}

// asInteger returns an integer reply's value, and 0 for any other reply. If the node did not answer, it returns an
// error.
func asInteger(reply []byte) (value int64, refused *refusal.Error) {
	if Unanswered(reply) {
		return 0, Unsized()
	}
	value, _ = resp.Integer(reply)
	return value, nil
}

// integers returns the reply to one command on each key.
func (r *Router) integers(keys [][]byte, command func(key []byte) []byte) (values []int64, refused *refusal.Error) {
	const atOnce = 1024
	defer r.beginQuery()()
	for chunk := range slices.Chunk(keys, atOnce) {
		calls := make([]Call, len(chunk))
		for i, key := range chunk {
			calls[i] = Call{Wire: command(key), To: r.keys.TargetOf(key)}
		}
		for _, reply := range r.Do(calls...) {
			value, refused := asInteger(reply)
			if refused != nil {
				return nil, refused
			}
			values = append(values, value)
		}
	}
	return values, nil
}

// LastEntries returns the ID of each stream's last entry, which is 0-0 without
// one, and nil where the node does not say.
func (r *Router) LastEntries(keys [][]byte) (ids [][]byte) {
	defer r.beginQuery()()
	calls := make([]Call, len(keys))
	for i, key := range keys {
		calls[i] = Call{Wire: resp.AppendCommand(nil, "XREVRANGE", string(key), "+", "-", "COUNT", "1"), To: r.keys.TargetOf(key)}
	}
	ids = make([][]byte, len(keys))
	for i, reply := range r.Do(calls...) {
		if entries := resp.Elements(reply); len(entries) > 0 {
			ids[i] = resp.Text(resp.Elements(entries[0])[0])
		} else if !resp.IsError(reply) {
			ids[i] = []byte("0-0")
		}
	}
	return ids
}

// SelectedDatabase returns Database.
func (r *Router) SelectedDatabase() int { return r.Database }

// Lengths returns the length of each string.
func (r *Router) Lengths(keys [][]byte) (lengths []int64, refused *refusal.Error) {
	return r.integers(keys, func(key []byte) []byte { return resp.AppendCommand(nil, []byte("STRLEN"), key) })
}

// Sizes returns about how much memory each key takes.
func (r *Router) Sizes(keys [][]byte) (sizes []int64, refused *refusal.Error) {
	return r.integers(keys, func(key []byte) []byte {
		return resp.AppendCommand(nil, []byte("MEMORY"), []byte("USAGE"), key, []byte("SAMPLES"), []byte("64"))
	})
}

// ExpiringSizes is Sizes, but 0 for a key that has no expiry.
func (r *Router) ExpiringSizes(keys [][]byte) (sizes []int64, refused *refusal.Error) {
	lives, refused := r.integers(keys, func(key []byte) []byte { return resp.AppendCommand(nil, []byte("PTTL"), key) })
	if refused == nil {
		sizes, refused = r.Sizes(keys)
	}
	for i := range sizes {
		if lives[i] == -1 {
			sizes[i] = 0
		}
	}
	return sizes, refused
}
