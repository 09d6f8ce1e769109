package memory

import (
	_ "embed"

	"example.com/leasehold/gateway/keyspace"
)

var (
	//go:embed step.lua
	stepLua string
	//go:embed sample.lua
	sampleLua string
	//go:embed evict.lua
	evictLua string
)

// Each of the meter's scripts runs for a few milliseconds at most, whatever the tenant has stored, and says how
// far it got. step.lua has the code that they share.
var (
	sampleScript = stepScript("no-writes", sampleLua)
	evictScript  = stepScript("allow-oom", keyspace.RelabelFunction+evictLua)
	// pageScript returns a page as SCAN does, for a cursor and a count.
	pageScript = stepScript("no-writes", "local cursor, keys = scan(ARGV[1], tonumber(ARGV[2])) return {cursor, keys}")
)

func stepScript(flag, source string) string {
	return "#!lua flags=allow-cross-slot-keys," + flag + "\n" + stepLua + source
}
