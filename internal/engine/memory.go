package engine

import (
	"fmt"
	"strconv"
	"strings"
)

// MemorySections are the arguments of the INFO that ParseMemory reads.
const MemorySections = "memory cluster keyspace"

// GrowthPerEntry is what a hash table adds for each entry when it doubles. A full one has a bucket of 64 bytes for 7.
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
	m, slotted := Memory{Keys: make(map[int]KeyCounts)}, false
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		number := func() int64 {
			n, _ := strconv.ParseInt(value, 10, 64)
			return n
		}
		switch name {
		case "used_memory":
			m.Used += number()
		case "mem_not_counted_for_evict":
			m.Used -= number()
		case "maxmemory":
			m.Max = number()
		case "cluster_enabled":
			slotted = number() == 1
		}
		if digits, found := strings.CutPrefix(name, "db"); found {
			var counts KeyCounts
			database, err := strconv.Atoi(digits)
			if _, failed := fmt.Sscanf(value, "keys=%d,expires=%d", &counts.All, &counts.Expiring); err == nil && failed == nil {
				m.Keys[database], m.TableGrowth = counts, max(m.TableGrowth, GrowthPerEntry*(counts.All+counts.Expiring))
			}
		}
	}
	if slotted { // Each slot has tables of its own, so they grow in small steps.
		m.TableGrowth = 0
	}
	return m
}

// LendingLimit is the use up to which idle memory is lent.
func (m Memory) LendingLimit() int64 { return m.Percent(85) - max(0, m.TableGrowth-m.Percent(10)) }

// WriteLimit is the use at which writes wait until borrowers have given memory back.
func (m Memory) WriteLimit() int64 { return m.Percent(93) - max(0, m.TableGrowth-m.Percent(5)) }

// Percent returns a part of Max.
func (m Memory) Percent(n int64) int64 { return m.Max / 100 * n }

// Short reports whether use is more than halfway from the lending limit to the write limit. Borrowers then hurry to give memory back.
func (m Memory) Short() bool { return 2*m.Used > m.LendingLimit()+m.WriteLimit() }
