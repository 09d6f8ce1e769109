package route

import (
	"bytes"

	"example.com/leasehold/gateway/resp"
)

// ScriptMark starts every error that a tenant's script returns or raises. A
// script can say anything after it has written, so such an error is passed on
// without the mark and never acted on.
const ScriptMark = "LHSCRIPT "

// GrowthMark starts the reply of a tenant's script that has added data, which is
// an array: the mark and the bytes added, the key that got most, and the script's
// own reply unless that is null.
const GrowthMark = "LHGREW "

// Grew is told what a script added, be it nothing. The key is valid only during the call, which
// must not block.
type Grew func(key []byte, bytes int64)

// unwrap returns the script's own reply.
func (grew Grew) unwrap(reply []byte, version resp.Version) []byte {
	if reply[0] != '*' || !bytes.HasPrefix(reply[len("*3\r\n"):], []byte("+"+GrowthMark)) {
		if !resp.IsError(reply) {
			grew(nil, 0)
		}
		return reply
	}
	parts := resp.Elements(reply)
	added, ok := resp.ParseInt(resp.Text(parts[0])[len(GrowthMark):])
	if !ok || len(parts) < 2 {
		return reply
	}
	if grew(resp.Text(parts[1]), min(max(added, 0), 1<<40)); len(parts) == 2 {
		return version.AppendNull(nil)
	}
	// A script can imitate the mark, and so must not get an unmarked error past it.
	if resp.IsError(parts[2]) && !bytes.HasPrefix(parts[2][1:], []byte(ScriptMark)) {
		return append([]byte("-"+ScriptMark), parts[2][1:]...)
	}
	return parts[2]
}
