package introspect

import (
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// ClientReport answers LEASEHOLD REPORT, which counts wholly or not at all.
func ClientReport(s *session.Session, args [][]byte) []byte {
	counts, failed := parseClientReport(args[2:])
	if failed != nil {
		return failed
	}
	if !s.Tenant.Metrics.ClientReported(time.Now(), counts) {
		return s.Refuse(refusal.By(usage.GatewayLimit, refusal.Throttled, "the tenant's clients report more than a gateway counts in a second; the command did not run"))
	}
	return resp.OK()
}

// parseClientReport passes over fields that it does not know, which newer clients may send.
func parseClientReport(pairs [][]byte) (counts usage.ClientCounts, failed []byte) {
	if len(pairs)%2 != 0 {
		return counts, resp.WrongArity("leasehold|report")
	}
	for pair := range slices.Chunk(pairs, 2) {
		for i := range counts {
			name := usage.ClientCount(i).String()
			if !command.Is(pair[0], name) {
				continue
			}
			n, ok := parseCount(pair[1])
			counts[i] += n
			if !ok || counts[i] > usage.MaxClientCount {
				return counts, resp.Errorf("ERR %s must be an integer from 0 to %d", name, usage.MaxClientCount)
			}
		}
	}
	return counts, nil
}

func parseCount(word []byte) (n int64, ok bool) {
	if len(word) > resp.ClipBytes {
		return 0, false
	}
	count, err := strconv.ParseUint(string(word), 10, 32)
	return int64(count), err == nil
}
