package memory

import (
	"fmt"
	"slices"
	"testing"
)

func TestExpiredKeysNeverRaiseTheEstimate(t *testing.T) {
	draws := func(n int) []keyInfo { return slices.Repeat([]keyInfo{{bytes: 1000}}, n) }
	before := dbNotes{Keys: 10_000, Bytes: 2_000_000}
	for name, c := range map[string]struct {
		nodeUsage   dbUsage
		keys        int64
		least, most int64
	}{
		"none has expired":                    {dbUsage{sampled: draws(100)}, 10_000, 10_000_000, 10_000_000},
		"nine in ten have":                    {dbUsage{sampled: draws(100), expired: 900}, 10_000, 2_000_000, 2_000_000},
		"none could be drawn":                 {dbUsage{unsampled: true}, 10_000, 2_000_000, 2_000_000},
		"the node has deleted half":           {dbUsage{unsampled: true}, 5000, 1_000_000, 1_000_000},
		"more have come and expired":          {dbUsage{unsampled: true}, 50_000, 2_000_000, 2_000_000},
		"live keys have grown beside expired": {dbUsage{sampled: draws(100), expired: 100}, 10_000, 4_500_000, 5_000_000},
		"live keys have shrunk":               {dbUsage{sampled: slices.Repeat([]keyInfo{{bytes: 50}}, 100), expired: 5}, 10_000, 499_000, 500_000},
	} {
		u := c.nodeUsage
		u.dbNotes, u.before = &dbNotes{Keys: c.keys}, before
		if u.estimate(); u.Bytes < c.least || u.Bytes > c.most {
			t.Errorf("%s: estimated %d bytes, want %d to %d", name, u.Bytes, c.least, c.most)
		}
	}
}

func TestSamplingGoesOnWhileItsCallsRunOutOfTime(t *testing.T) {
	for _, c := range []struct{ keys, perCall, wantCalls int64 }{{100, 1, minNodeSamples}, {5, 1, 5}, {5, 5, 1}, {100, 96, 1}, {100, 0, 1}, {0, 0, 1}} {
		u := dbUsage{dbNotes: new(dbNotes)}
		u.plan(minSamples, false, 0)
		var calls int64
		for ; len(u.calls) > 0 && calls < 100; calls++ {
			u.readSampleReply(fmt.Appendf(nil, "*5\r\n:%d\r\n$1\r\n0\r\n:-1\r\n:%d\r\n:0\r\n", c.keys, c.perCall))
		}
		if calls != c.wantCalls {
			t.Errorf("%+v: it took %d calls", c, calls)
		}
	}
}
