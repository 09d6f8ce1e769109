package engine

// MemorySections are the arguments of the INFO that ParseMemory reads.
const MemorySections = "memory cluster keyspace"

// GrowthPerEntry is how many bytes a full hash table allocates for each of its entries when it doubles. Such
// a table has a bucket of 64 bytes for every 7 entries, and the new table has twice as many.
const GrowthPerEntry = 19

// Memory is how full a node is.
type Memory struct {
	// Used is what counts against Max, which is maxmemory. Max is 0 if there is no limit.
	Used, Max int64
	// Keys has the counts for each database that holds any, by the engine's number.
	Keys map[int]KeyCounts
	// TableGrowth is the most that one write could add by doubling a hash table. INFO shows only databases' tables, and not collections'.
	TableGrowth int64
}

// KeyCounts are a database's keys, and those of them that have an expiry.
type KeyCounts struct{ All, Expiring int64 }

// ParseMemory reads a node's answer to INFO. A figure that is missing is 0.
func ParseMemory(info string) Memory {
	m, clusterMode := Memory{Keys: make(map[int]KeyCounts)}, false
	for name, value := range InfoFields(info) {
		switch name {
		case "used_memory":
			m.Used += InfoInt(value)
		case "mem_not_counted_for_evict":
			m.Used -= InfoInt(value)
		case "maxmemory":
			m.Max = InfoInt(value)
		case "cluster_enabled":
			clusterMode = InfoInt(value) == 1
		}
		if database, ok := InfoIndex(name, "db"); ok {
			counts := KeyCounts{All: InfoInt(InfoAttribute(value, "keys")), Expiring: InfoInt(InfoAttribute(value, "expires"))}
			m.Keys[database] = counts
			m.TableGrowth = max(m.TableGrowth, GrowthPerEntry*(counts.All+counts.Expiring))
		}
	}
	if clusterMode { // Each slot has tables of its own, so they grow in small steps.
		m.TableGrowth = 0
	}
	return m
}

// LendingLimit returns the use, in bytes, up to which a node's idle memory is lent. Like WriteLimit, it is
// lower on a node where one table's doubling could take much of what is left.
func (m Memory) LendingLimit() int64 { return m.Percent(85) - max(0, m.TableGrowth-m.Percent(10)) }

// WriteLimit is the use at which writes wait until borrowers have given memory back.
func (m Memory) WriteLimit() int64 { return m.Percent(93) - max(0, m.TableGrowth-m.Percent(5)) }

// Percent returns n percent of Max.
func (m Memory) Percent(n int64) int64 { return m.Max / 100 * n }

// Short reports whether use is more than halfway from the lending limit to the write limit. Borrowers then hurry to give memory back.
func (m Memory) Short() bool { return 2*m.Used > m.LendingLimit()+m.WriteLimit() }
