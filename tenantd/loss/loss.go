// Package loss tells whether a cluster may have lost a tenant's keys, by comparing two readings of its
// primaries' INFO. It writes nothing to a node, so it works on an external cluster too.
//
// Keys count as lost if a primary:
//
//   - has restarted, even if it keeps its keys on disk;
//   - was replaced by a node that was not its replica;
//   - has run FLUSHALL;
//   - has run FLUSHDB, or has been another node's replica, and one of the tenant's databases has at most
//     half of the keys that it had. INFO does not say which database was flushed.
//
// Moving slots is no loss. Neither is a failover to a replica, although the replica may lack its primary's
// last writes. A tenant's own FLUSHDB reaches the nodes as deletions, so it is no loss either.
package loss

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/leasehold/internal/engine"
)

// Primary is one reading of a primary. The registry stores it.
type Primary struct {
	Cluster string `json:"cluster"`
	Addr    string `json:"addr"`
	// ID is the node's id in cluster mode, and otherwise its address.
	ID string `json:"id"`
	// RunID differs for each start of the process.
	RunID string `json:"run"`
	// ReplicationID names the node's stream of writes. A promoted replica starts a new stream, and keeps the
	// id of its former primary's as PreviousReplicationID.
	ReplicationID         string `json:"history"`
	PreviousReplicationID string `json:"continues"`
	// Flushes counts the commands that empty or replace a database, whichever database.
	// FlushAlls counts those of them that empty every database.
	Flushes   int64 `json:"flushes"`
	FlushAlls int64 `json:"flush_alls"`
	// Keys counts the keys in all of the tenant's databases. Extra has, by index, the count of each database
	// other than 0 that holds any.
	Keys  int64         `json:"keys"`
	Extra map[int]int64 `json:"extra,omitempty"`
}

// InfoCommand is the command whose answer ReadInfo takes.
func InfoCommand() []string {
	return []string{"INFO", "server", "replication", "commandstats", "keyspace"}
}

// ReadInfo fills in what a node's INFO says, given the engine's number for each of the tenant's
// databases, by index. It returns the numbers of the other databases that hold keys.
func (p *Primary) ReadInfo(info string, databases map[int]int) (others []int) {
	p.Flushes, p.FlushAlls, p.Keys, p.Extra = 0, 0, 0, map[int]int64{}
	occupied := map[int]int64{}
	for name, value := range engine.InfoFields(info) {
		switch name {
		case "run_id":
			p.RunID = value
		case "master_replid":
			p.ReplicationID = value
		case "master_replid2":
			p.PreviousReplicationID = value
		case "cmdstat_flushall":
			p.FlushAlls = engine.InfoInt(engine.InfoAttribute(value, "calls"))
			p.Flushes += p.FlushAlls
		case "cmdstat_flushdb", "cmdstat_swapdb", "cmdstat_cluster|flushslot":
			p.Flushes += engine.InfoInt(engine.InfoAttribute(value, "calls"))
		default:
			if number, ok := engine.InfoIndex(name, "db"); ok {
				occupied[number] = engine.InfoInt(engine.InfoAttribute(value, "keys"))
			}
		}
	}
	for index, number := range databases {
		p.Keys += occupied[number]
		if index != 0 && occupied[number] > 0 {
			p.Extra[index] = occupied[number]
		}
		delete(occupied, number)
	}
	return slices.Sorted(maps.Keys(occupied))
}

// counts returns the keys of each database that holds any, by index.
func (p Primary) counts() map[int]int64 {
	counts := map[int]int64{0: p.Keys}
	for index, keys := range p.Extra {
		counts[index], counts[0] = keys, counts[0]-keys
	}
	maps.DeleteFunc(counts, func(_ int, keys int64) bool { return keys == 0 })
	return counts
}

// Error says how a cluster has lost keys.
type Error struct{ Cluster, Addr, Event string }

func (e *Error) Error() string {
	return fmt.Sprintf("node %s of cluster %s %s", e.Addr, e.Cluster, e.Event)
}

// Detect returns an *Error if one cluster's primaries may have lost keys between two readings. It calls
// stillRuns for a node that is no longer among the primaries, to learn whether that is still the same
// process.
func Detect(before, now []Primary, stillRuns func(Primary) bool) error {
	newcomers := slices.DeleteFunc(slices.Clone(now), func(is Primary) bool {
		return slices.ContainsFunc(before, func(was Primary) bool { return was.continuedBy(is) })
	})
	for _, was := range before {
		successor := slices.IndexFunc(now, was.continuedBy)
		var event string
		switch {
		case successor >= 0:
			event = was.howEmptied(now[successor])
		case slices.ContainsFunc(now, func(is Primary) bool { return is.ID == was.ID }):
			event = "has restarted"
		case !slices.ContainsFunc(newcomers, Primary.wasReplica) && stillRuns(was):
			// It has moved its slots away, and their keys with them.
		case len(newcomers) > 0 || TotalKeys(before)-TotalKeys(now) > was.Keys/2:
			event = "was replaced by a node that may not have had its keys"
		}
		if event != "" {
			return &Error{was.Cluster, was.Addr, event}
		}
	}
	return nil
}

// continuedBy reports whether a later primary is the same process as p, or p's promoted replica. The IDs must
// differ in the second case, because a node that restarts from a dump also continues its own stream of
// writes, but from an earlier point.
func (p Primary) continuedBy(later Primary) bool {
	return later.RunID == p.RunID || later.ID != p.ID && later.PreviousReplicationID == p.ReplicationID
}

// wasReplica reports whether the node became a primary by promotion. Otherwise PreviousReplicationID is all
// zeros.
func (p Primary) wasReplica() bool { return strings.Trim(p.PreviousReplicationID, "0") != "" }

// howEmptied says how one of the tenant's databases was emptied between p and a later primary that continues
// it. It returns "" if none was.
func (p Primary) howEmptied(later Primary) string {
	// The counters do not say which database was flushed, so a flush counts only if the tenant has also lost
	// half of some database's keys.
	halved, left := later.Keys <= p.Keys/2, later.counts()
	for index, keys := range p.counts() {
		halved = halved || left[index] <= keys/2
	}
	switch {
	case later.RunID != p.RunID:
		// A promoted replica has counted its primary's flushes too, but only those since its own start.
		if halved && p.Keys > 0 && later.Flushes > 0 && later.Flushes != p.Flushes {
			return "was flushed"
		}
	case later.FlushAlls > p.FlushAlls, halved && later.Flushes != p.Flushes:
		return "was flushed"
	case halved && p.Keys > 0 && later.wasReplica() && later.PreviousReplicationID != p.PreviousReplicationID && later.PreviousReplicationID != p.ReplicationID:
		return "has been a replica of a node that may not have had its keys"
	}
	return ""
}

// TotalKeys adds up the primaries' keys.
func TotalKeys(primaries []Primary) (total int64) {
	for _, p := range primaries {
		total += p.Keys
	}
	return total
}

// OfCluster returns the primaries of one cluster.
func OfCluster(cluster string, primaries []Primary) []Primary {
	return slices.DeleteFunc(slices.Clone(primaries), func(p Primary) bool { return p.Cluster != cluster })
}

// Equivalent reports whether two readings differ only by small changes in their counts of keys. The later one
// then need not be stored.
func Equivalent(a, b []Primary) bool {
	return slices.EqualFunc(a, b, func(a, b Primary) bool {
		near := maps.EqualFunc(a.counts(), b.counts(), func(a, b int64) bool { return 4*max(a, b) <= 5*min(a, b) })
		a.Keys, a.Extra = b.Keys, b.Extra
		return near && reflect.DeepEqual(a, b)
	})
}
