package loss

import (
	"strings"
	"testing"
)

func TestBetweenTellsALossFromAFailoverAndFromMovedSlots(t *testing.T) {
	a := Primary{Addr: "a", ID: "a", RunID: "a1", ReplicationID: "ha", Flushes: 1, Keys: 100}
	b := Primary{Addr: "b", ID: "b", RunID: "b1", ReplicationID: "hb", Keys: 100}
	with := func(p Primary, change func(*Primary)) Primary {
		change(&p)
		return p
	}
	for name, c := range map[string]struct {
		now  []Primary
		want string
	}{
		"nothing happened":                                                {[]Primary{a, b}, ""},
		"the tenant deleted its keys":                                     {[]Primary{with(a, func(p *Primary) { p.Keys = 0 }), b}, ""},
		"a first replica began a history":                                 {[]Primary{with(a, func(p *Primary) { p.ReplicationID = "new" }), b}, ""},
		"another database was flushed":                                    {[]Primary{with(a, func(p *Primary) { p.Flushes++ }), b}, ""},
		"a replica was promoted":                                          {[]Primary{{ID: "r", RunID: "r1", PreviousReplicationID: "ha", Keys: 99}, b}, ""},
		"a node was added":                                                {[]Primary{with(a, func(p *Primary) { p.Keys = 10 }), b, {ID: "c", RunID: "c1", Keys: 90}}, ""},
		"a node gave its slots to another":                                {[]Primary{with(b, func(p *Primary) { p.Keys = 200 })}, ""},
		"the database was flushed":                                        {[]Primary{with(a, func(p *Primary) { p.Flushes, p.Keys = 2, 3 }), b}, "was flushed"},
		"a node restarted and was refilled":                               {[]Primary{with(a, func(p *Primary) { p.RunID = "a2" }), b}, "has restarted"},
		"a node restarted from a dump":                                    {[]Primary{with(a, func(p *Primary) { p.RunID, p.PreviousReplicationID = "a2", "ha" }), b}, "has restarted"},
		"an empty replica was promoted":                                   {[]Primary{{ID: "r", RunID: "r1", Keys: 100}, b}, "was replaced"},
		"all was flushed and refilled":                                    {[]Primary{with(a, func(p *Primary) { p.Flushes, p.FlushAlls = 2, 1 }), b}, "was flushed"},
		"a younger replica was promoted, and the tenant deleted its keys": {[]Primary{{ID: "r", RunID: "r1", PreviousReplicationID: "ha"}, b}, ""},
		"a replica was promoted after a flush":                            {[]Primary{{ID: "r", RunID: "r1", PreviousReplicationID: "ha", Flushes: 2}, b}, "was flushed"},
		"a node followed an empty one for a while":                        {[]Primary{with(a, func(p *Primary) { p.PreviousReplicationID, p.Keys = "hx", 0 }), b}, "has been a replica"},
		"a dead node's slots were taken":                                  {[]Primary{b}, "was replaced"},
	} {
		wantEvent(t, name, Detect([]Primary{a, b}, c.now, func(Primary) bool { return false }), c.want)
	}
	for name, c := range map[string]struct {
		now  []Primary
		want string
	}{
		"its slots went to a node that was there, and the tenant deleted keys": {[]Primary{b}, ""},
		"its slots went to a new node":                                         {[]Primary{{ID: "c", RunID: "c1", PreviousReplicationID: "0000", Keys: 100}, b}, ""},
		"a replica that had never synced was promoted by force":                {[]Primary{{ID: "r", RunID: "r1", PreviousReplicationID: "hr"}, b}, "was replaced"},
	} {
		wantEvent(t, "a node still runs, and "+name, Detect([]Primary{a, b}, c.now, func(Primary) bool { return true }), c.want)
	}
}

func wantEvent(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), "node a of cluster  "+want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}
