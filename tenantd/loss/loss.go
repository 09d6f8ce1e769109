// Package loss tells whether a cluster may have lost a tenant's keys, by comparing what
// its primaries said of themselves at two times. It writes nothing to a node, so it
// works on an external cluster too.
//
// A failover to a replica and a move of slots lose nothing here, although a replica may
// lack its primary's last writes. Where the evidence leaves a doubt, the keys count as lost.
package loss

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Primary is what one primary said of itself. The registry stores it.
type Primary struct {
	Cluster string `json:"cluster"`
	Addr    string `json:"addr"`
	// ID is the node's id in cluster mode, and otherwise its address.
	ID string `json:"id"`
	// RunID differs for each start of the process.
	RunID string `json:"run"`
	// ReplicationID names the node's stream of writes. A promoted replica starts a new one,
	// and keeps that of its former primary as Continues.
	ReplicationID         string `json:"history"`
	PreviousReplicationID string `json:"continues"`
	// Flushes counts the commands that empty or replace a database, whichever database.
	// FlushAlls counts those of them that empty every database.
	Flushes   int64 `json:"flushes"`
	FlushAlls int64 `json:"flush_alls"`
	// Keys counts those of the tenant's databases. Extra has that for each which is not its database 0, and holds any.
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
	for line := range strings.Lines(info) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "run_id":
			p.RunID = value
		case "master_replid":
			p.ReplicationID = value
		case "master_replid2":
			p.PreviousReplicationID = value
		case "cmdstat_flushall":
			p.FlushAlls = firstCount(value)
			p.Flushes += p.FlushAlls
		case "cmdstat_flushdb", "cmdstat_swapdb", "cmdstat_cluster|flushslot":
			p.Flushes += firstCount(value)
		default:
			if number, err := strconv.Atoi(strings.TrimPrefix(name, "db")); err == nil {
				occupied[number] = firstCount(value)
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

// firstCount returns the 3 of "calls=3,usec=20", or of "keys=3,expires=0".
func firstCount(fields string) int64 {
	first, _, _ := strings.Cut(fields, ",")
	_, digits, _ := strings.Cut(first, "=")
	count, _ := strconv.ParseInt(digits, 10, 64) // Every version writes a number there.
	return count
}

// Error says how a cluster has lost keys.
type Error struct{ Cluster, Addr, Event string }

func (e *Error) Error() string {
	return fmt.Sprintf("node %s of cluster %s %s", e.Addr, e.Cluster, e.Event)
}

// Detect returns an *Error if one cluster's primaries may have lost keys between two readings.
// stillRuns is asked about a node that has no slots any more, and reports whether it is the same process.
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

// continuedBy reports whether a later primary is the same process, or its promoted replica.
// A node that restarts from a dump also continues its own history, but from an earlier point.
func (p Primary) continuedBy(later Primary) bool {
	return later.RunID == p.RunID || later.ID != p.ID && later.PreviousReplicationID == p.ReplicationID
}

// wasReplica reports whether the node became a primary by promotion. Otherwise Continues is all zeros.
func (p Primary) wasReplica() bool { return strings.Trim(p.PreviousReplicationID, "0") != "" }

// howEmptied says how the tenant's database was emptied on the way to a primary that continues p, or returns "".
func (p Primary) howEmptied(later Primary) string {
	// What happens to another database leaves the tenant's count as it was.
	halved, left := later.Keys <= p.Keys/2, later.counts()
	for index, keys := range p.counts() {
		halved = halved || left[index] <= keys/2
	}
	switch {
	case later.RunID != p.RunID:
		// A replica counts its primary's flushes too, but only since it started itself.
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

// Equivalent reports whether two readings would lead Between to the same results, so that
// the later need not be stored.
func Equivalent(a, b []Primary) bool {
	return slices.EqualFunc(a, b, func(a, b Primary) bool {
		near := maps.EqualFunc(a.counts(), b.counts(), func(a, b int64) bool { return 4*max(a, b) <= 5*min(a, b) })
		a.Keys, a.Extra = b.Keys, b.Extra
		return near && reflect.DeepEqual(a, b)
	})
}
