package keyspace

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// A node's RANDOMKEY deletes expired keys until it draws a live one, which takes
// seconds just after a mass expiry. So it is sent only when a page of SCAN has shown
// one live key for every keysPerLive that the node holds, or maxLiveNeeded of them.
const keysPerLive, maxLiveNeeded = 1024, 512

// RandomKey returns the reply to RANDOMKEY. Every key is about as likely, unless
// most of what the nodes hold has expired or is a stray.
func RandomKey(ctx context.Context, router *route.Router) []byte {
	const draws = 16
	calls, failed := everyNode(router, "DBSIZE")
	if failed != nil {
		return failed
	}
	sizes := router.Do(calls...)
	if failed = route.FirstError(sizes); failed != nil {
		return failed
	}
	for range draws {
		node, size := pickBySize(sizes)
		to := calls[node].To
		quick, failed := drawsQuickly(router, to, size)
		if failed != nil {
			return failed
		}
		if !quick {
			break
		}
		reply := router.Do(route.Call{Wire: resp.AppendCommand(nil, "RANDOMKEY"), To: to, Scope: route.OnNode})[0]
		if resp.IsError(reply) || resp.IsNull(reply) || !router.Map().HoldsStrays(to.Cluster) || router.Map().Owns(to.Cluster, resp.Text(reply)) {
			return reply
		}
	}
	return anyKey(ctx, router)
}

// pickBySize returns the index of a reply to DBSIZE, with a chance in proportion to
// its number, and that number.
func pickBySize(sizes [][]byte) (index int, size int64) {
	var seen int64
	for i, reply := range sizes {
		keys, _ := resp.Integer(reply)
		seen += keys
		if keys > 0 && rand.Int64N(seen) < keys {
			index, size = i, keys
		}
	}
	return index, size
}

// drawsQuickly reports whether enough of a node's keys are live for its RANDOMKEY.
func drawsQuickly(router *route.Router, to route.Target, size int64) (quick bool, failed []byte) {
	needed := min(size/keysPerLive, maxLiveNeeded)
	if needed == 0 {
		return true, nil
	}
	first, failed := fetch(router, [][]byte{[]byte("SCAN"), nil, []byte("COUNT"), strconv.AppendInt(nil, 2*needed, 10)}, to, 0)
	return int64(len(first.keys)) >= needed, failed
}

// anyKey returns a key from the first page of a scan that has one.
func anyKey(ctx context.Context, router *route.Router) []byte {
	found := walk(ctx, router, allClusters(router.Map()), []byte("*"), func(cluster int, keys [][]byte) []byte {
		keys = slices.DeleteFunc(keys, func(key []byte) bool { return !router.Map().Owns(cluster, key) })
		if len(keys) == 0 {
			return nil
		}
		return resp.AppendBulk(nil, keys[rand.IntN(len(keys))])
	})
	if found == nil {
		return router.Version.AppendNull(nil)
	}
	return found
}
