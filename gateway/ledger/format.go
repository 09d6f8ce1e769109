package ledger

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/leasehold/internal/snapshot"
)

// guardedScript is a script that runs only if the ledger is in a format that this gateway knows. It must start
// with a line of flags, and return an array.
type guardedScript string

// source returns the script with a check of the format, whose key must be passed last. If the format is a later
// one, the script returns its number instead of an array.
func (g guardedScript) source() string {
	flags, body, _ := strings.Cut(string(g), "\n")
	return flags + `
do
  local format = tonumber(redis.call('hget', KEYS[#KEYS], 'version') or 0)
  if format > ` + strconv.Itoa(snapshot.LedgerFormat) + ` then return format end
end
` + body
}

// formatTooNew reports whether the reply to a guardedScript shows a later format, and remembers that format.
func (l *Ledger) formatTooNew(reply []byte) bool {
	format := integer(reply)
	if l.format.Swap(format) != format && format != 0 {
		l.log.Error(tooNew(format) + "; until then it keeps to its last share of the quotas")
	}
	return format != 0
}

func tooNew(format int64) string {
	return fmt.Sprintf("the tenant's ledger is in format %d, and this gateway reads %d; upgrade it", format, snapshot.LedgerFormat)
}
