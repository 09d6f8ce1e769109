// Package keyspace serves the commands that concern all of a tenant's keys, in
// small steps on every node, so that none of them stalls a node or reaches
// beyond the tenant's database. Each step has the tenant's deadline. A failed
// step fails the command: a partial answer is never given as whole.
package keyspace

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/keyhash"
)

const (
	// pageSize is the COUNT of each SCAN in a walk, unless its pattern needs a lower one.
	pageSize = 1000
	// keyOverhead is about what holding a key costs beyond its bytes.
	keyOverhead = 48
)

// recheck brings the topologies up to date, since no node redirects a command
// that has no key. It waits for only part of the deadline.
func recheck(router *route.Router) {
	if !router.Map().Sharded() {
		return
	}
	var rechecks []<-chan struct{}
	for _, cluster := range router.Map().Clusters {
		rechecks = append(rechecks, cluster.Recheck(""))
	}
	router.Drain()
	timeout := time.After(router.Timeout() / 4)
	for _, done := range rechecks {
		select {
		case <-done:
		case <-timeout:
			return
		}
	}
}

// everyNode returns a call of a command for each primary, or an error reply.
//
// The nodes answer at different moments, so a key that is moving between them can be counted twice or not at all.
// A node that is importing its first slot is not asked, because it does not own one yet.
func everyNode(router *route.Router, words ...string) (calls []route.Call, failed []byte) {
	wire := resp.AppendCommand(nil, words...)
	if !router.Map().Sharded() {
		return []route.Call{{Wire: wire, Scope: route.OnNode}}, nil
	}
	recheck(router)
	for i, cluster := range router.Map().Clusters {
		view := cluster.Topology()
		if !view.Complete() {
			return nil, route.Unmapped()
		}
		for _, node := range view.Primaries {
			calls = append(calls, route.Call{Wire: wire, To: route.Target{Cluster: i, Node: node}, Scope: route.OnNode})
		}
	}
	return calls, nil
}

// Size returns the reply to DBSIZE. A cluster that holds strays, which are a migration's copies of keys that
// belong elsewhere, has to be scanned.
func Size(ctx context.Context, router *route.Router) []byte {
	calls, failed := everyNode(router, "DBSIZE")
	if failed != nil {
		return failed
	}
	keyMap, scanned := router.Map(), clustersWithStrays(router.Map())
	var count int
	if len(scanned) > 0 {
		failed = walk(ctx, router, scanned, []byte("*"), func(cluster int, keys [][]byte) []byte {
			count += len(slices.DeleteFunc(keys, func(key []byte) bool { return !keyMap.Owns(cluster, key) }))
			return nil
		})
	}
	if failed != nil {
		return failed
	}
	calls = slices.DeleteFunc(calls, func(c route.Call) bool { return slices.Contains(scanned, c.To.Cluster) })
	return route.Sum(append(router.Do(calls...), resp.AppendInt(nil, count)))
}

// HasStrays reports whether any of the tenant's clusters holds strays.
func HasStrays(keys *route.Map) bool { return len(clustersWithStrays(keys)) > 0 }

func clustersWithStrays(keys *route.Map) []int {
	return slices.DeleteFunc(allClusters(keys), func(cluster int) bool { return !keys.HoldsStrays(cluster) })
}

func allClusters(keys *route.Map) []int {
	clusters := make([]int, len(keys.Clusters))
	for i := range clusters {
		clusters[i] = i
	}
	return clusters
}

// walk scans some clusters, and calls visit with each page of keys and the index of its cluster. It stops at an
// error reply, or when visit returns a reply, and returns that reply. Otherwise it returns nil.
func walk(ctx context.Context, router *route.Router, clusters []int, pattern []byte, visit func(cluster int, keys [][]byte) []byte) []byte {
	args := [][]byte{[]byte("SCAN"), []byte("0"), []byte("MATCH"), pattern, []byte("COUNT"), strconv.AppendInt(nil, min(pageSize, cost.ScanCount(pattern)), 10)}
	recheck(router)
	for _, cluster := range clusters {
		for at := (cursor{cluster: cluster}); at.cluster == cluster; {
			if ctx.Err() != nil {
				return resp.Errorf("ERR the connection is closing")
			}
			keys, _, failed := at.advance(router, args)
			if failed == nil {
				failed = visit(cluster, keys)
			}
			if failed != nil {
				return failed
			}
		}
	}
	return nil
}

// Keys returns the reply to KEYS.
func Keys(ctx context.Context, router *route.Router, pattern []byte) []byte {
	found := make(map[string]struct{}) // SCAN can return a key twice
	size := 0
	failed := walk(ctx, router, allClusters(router.Map()), pattern, func(cluster int, keys [][]byte) []byte {
		for _, key := range keys {
			if router.Map().Owns(cluster, key) {
				found[string(key)] = struct{}{}
				size += len(key) + keyOverhead
			}
		}
		if size > router.MaxReply {
			return resp.Errorf("ERR too many keys match for one reply; use SCAN, or a narrower pattern")
		}
		return nil
	})
	if failed != nil {
		return failed
	}
	reply := resp.AppendArray(nil, len(found))
	for key := range found {
		reply = resp.AppendBulk(reply, key)
	}
	return reply
}

// Flush is a FLUSHDB or a FLUSHALL, done by scanning and unlinking. Valkey's own would invalidate every tenant's
// tracking clients, and abort a slot migration.
type Flush struct {
	Databases []int
	// Only, if not nil, chooses the keys to remove.
	Only func(key []byte) bool
	// Relabel is from RelabelChannel. Unless it is empty, the router needs its Housekeeping pools.
	Relabel string
}

// Run returns the flush's reply.
func (f Flush) Run(ctx context.Context, router *route.Router) []byte {
	defer func(selected int) { router.Database = selected }(router.Database)
	var failed []byte
	began := false
	for i := 0; i < len(f.Databases) && failed == nil; i++ {
		router.Database = f.Databases[i]
		failed = walk(ctx, router, allClusters(router.Map()), []byte("*"), func(cluster int, keys [][]byte) []byte {
			strays := router.Map().HoldsStrays(cluster)
			keys = slices.DeleteFunc(keys, func(key []byte) bool {
				return f.Only != nil && !f.Only(key) || strays && !router.Map().Owns(cluster, key)
			})
			began = began || len(keys) > 0
			return f.remove(router, cluster, keys)
		})
	}
	switch {
	case failed == nil:
		return resp.OK()
	case began:
		return resp.Errorf("TIMEOUT the flush stopped part of the way, and is safe to repeat; a step got: %s", resp.Text(failed))
	}
	return failed
}

// remove deletes a page of keys, which are all on one node.
func (f Flush) remove(router *route.Router, cluster int, keys [][]byte) (failed []byte) {
	if f.Relabel != "" && len(keys) > 0 {
		words := slices.Concat([][]byte{[]byte("EVAL"), []byte(flushPageScript), []byte("0"), []byte(f.Relabel)}, keys)
		to := route.Target{Cluster: cluster, Slot: keyhash.Slot(keyhash.Tag(keys[0]))}
		left := router.Step(route.Call{Wire: resp.AppendCommand(nil, words...), To: to, Scope: route.OnNode, Writes: true, Housekeeping: true})[0]
		if resp.IsError(left) {
			return left
		}
		keys = resp.Texts(left)
	}
	return route.FirstError(router.Step(unlinks(router.Map(), cluster, keys)...))
}

func unlinks(m *route.Map, cluster int, keys [][]byte) []route.Call {
	unlink := []byte("UNLINK")
	if !m.Sharded() && len(keys) > 0 {
		return []route.Call{{Wire: resp.AppendCommand(nil, append([][]byte{unlink}, keys...)...), Writes: true}}
	}
	calls := make([]route.Call, len(keys))
	for i, key := range keys {
		to := route.Target{Cluster: cluster, Slot: keyhash.Slot(keyhash.Tag(key))}
		calls[i] = route.Call{Wire: resp.AppendCommand(nil, unlink, key), To: to, Writes: true}
	}
	return calls
}

// Distinct returns each of the keys once, in order.
func Distinct(keys [][]byte) [][]byte {
	return slices.CompactFunc(slices.SortedFunc(slices.Values(keys), bytes.Compare), bytes.Equal)
}
