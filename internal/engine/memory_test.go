package engine

import "testing"

func TestLendingLeavesRoomForTablesToDouble(t *testing.T) {
	const memory = "# Memory\r\nused_memory:5000\r\nmaxmemory:100000000\r\nmem_not_counted_for_evict:1000\r\n"
	for info, want := range map[string][2]int64{
		"db2:keys=1000,expires=10,avg_ttl=0\r\n":                                              {85_000_000, 93_000_000},
		"db2:keys=1000,expires=10\r\ndb3:keys=500000,expires=500000\r\n":                      {76_000_000, 79_000_000},
		"cluster_enabled:1\r\ndb2:keys=1000,expires=10\r\ndb3:keys=500000,expires=500000\r\n": {85_000_000, 93_000_000},
	} {
		m := ParseMemory(memory + info)
		if got := [2]int64{m.LendingLimit(), m.WriteLimit()}; got != want || m.Used != 4000 || m.Keys[2] != (KeyCounts{1000, 10}) {
			t.Errorf("%q: the limits are %v, of %+v", info, got, m)
		}
	}
}
