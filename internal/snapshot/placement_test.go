package snapshot

import (
	"math"
	"strings"
	"testing"
)

func TestOwnersFollowTheRunsWhateverTheOrderOfDatabases(t *testing.T) {
	owners, err := Placement{
		Databases:  []Database{{Cluster: "alpha"}, {Cluster: "beta"}},
		Partitions: PartitionTable{{"beta", 1}, {"alpha", 4000}, {"beta", 95}},
	}.Owners()
	if err != nil {
		t.Fatal(err)
	}
	for partition, owner := range owners {
		if onAlpha := partition >= 1 && partition <= 4000; (owner == 0) != onAlpha || owner > 1 {
			t.Fatalf("partition %d is on database %d", partition, owner)
		}
	}
}

func TestBrokenPartitionTablesAreRefused(t *testing.T) {
	alpha := []Database{{Cluster: "alpha"}}
	for want, placement := range map[string]Placement{
		"covers 0 of 4096":           {Databases: alpha},
		"covers 4095 of 4096":        {Databases: alpha, Partitions: PartitionTable{{"alpha", 4095}}},
		"run of 1 at partition 4096": {Databases: alpha, Partitions: PartitionTable{{"alpha", 4096}, {"alpha", 1}}},
		"run of 0":                   {Databases: alpha, Partitions: PartitionTable{{"alpha", 0}, {"alpha", 4096}}},
		"run of -1":                  {Databases: alpha, Partitions: PartitionTable{{"alpha", -1}, {"alpha", 4097}}},
		"at partition 1 of":          {Databases: alpha, Partitions: PartitionTable{{"alpha", 1}, {"alpha", math.MaxInt}}},
		`cluster "beta"`:             {Databases: alpha, Partitions: PartitionTable{{"beta", 4096}}},
		"spans 65 clusters":          {Databases: make([]Database, 65), Partitions: PartitionTable{{"", 4096}}},
	} {
		if _, err := placement.Owners(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
