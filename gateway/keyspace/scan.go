package keyspace

import (
	"slices"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

const (
	// maxNodesPerScan bounds the nodes that one call visits to fill its COUNT.
	maxNodesPerScan = 16
	defaultCount    = 10
)

// Scan returns the reply to SCAN. It keeps no state, so the next
// call can go to any gateway.
func Scan(router *route.Router, args [][]byte) []byte {
	n, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return resp.Errorf("ERR invalid cursor")
	}
	if n == 0 {
		recheck(router)
	}
	at, clusters := decodeCursor(router.Map(), n), len(router.Map().Clusters)
	var found [][]byte
	for range maxNodesPerScan {
		if at.cluster >= clusters || len(found) >= scanCount(args) {
			break
		}
		cluster := at.cluster
		keys, runEnded, failed := at.advance(router, args)
		if failed != nil {
			return failed
		}
		keys = slices.DeleteFunc(keys, func(key []byte) bool { return !router.Map().Owns(cluster, key) })
		found = append(found, keys...)
		if !runEnded {
			break
		}
	}
	reply := resp.AppendBulk(resp.AppendArray(nil, 2), strconv.FormatUint(at.encode(router.Map()), 10))
	return resp.AppendCommand(reply, found...)
}

// scanCount returns the COUNT of a SCAN. An invalid one is left for the node to report.
func scanCount(args [][]byte) int {
	count := int64(defaultCount)
	for i := 2; i+1 < len(args); i += 2 {
		if command.Is(args[i], "count") {
			count, _ = resp.ParseInt(args[i+1])
		}
	}
	return int(max(count, 1))
}
