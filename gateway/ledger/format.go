package ledger

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/leasehold/internal/snapshot"
)

// guardedScript is a script that starts with a line of flags and returns an array. It runs
// only while the ledger's format is known.
type guardedScript string

// source returns a script that answers with a number instead, if the key after its
// own has a later format.
func (g guardedScript) source() string {
	flags, body, _ := strings.Cut(string(g), "\n")
	return flags + `
do
  local format = tonumber(redis.call('hget', KEYS[#KEYS], 'version') or 0)
  if format > ` + strconv.Itoa(snapshot.LedgerFormat) + ` then return format end
end
` + body
}

// formatTooNew notes the format that the reply to a guarded script shows, and reports whether it is too new.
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
