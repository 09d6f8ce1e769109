package main

import (
	"math"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestAReportJoinsItsRows(t *testing.T) {
	got, err := parseReport([]byte(`"test","rps","p50_latency_ms","p99_latency_ms"
"SET","100.00","0.5","3.5"
"GET","300.00","0.2","1.5"
`))
	devtest.Check(t, err)
	// 300 of each take 3 s and 1 s.
	if math.Abs(got.opsPerSecond-150) > 1e-6 || got.p50Millis != 0.5 || got.p99Millis != 3.5 {
		t.Errorf("got %+v", got)
	}
	for _, bad := range []string{"", "test,rps\nSET,1\n", "rps,p50_latency_ms,p99_latency_ms\nfast,1,1\n"} {
		if _, err := parseReport([]byte(bad)); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestALoadIsJudgedOnlyByTheTargetsThatItHas(t *testing.T) {
	ours, theirs := sample{cost: cost{cpuMicros: 1}, p50Millis: 3, opsPerSecond: 9}, sample{cost: cost{cpuMicros: 2}, p50Millis: 2, opsPerSecond: 10}
	if got := (forwarding{cpu: 0.7}).verdicts(ours, theirs); len(got) != 1 || !got[0].met() {
		t.Errorf("with a target for CPU: got %+v", got)
	}
	if got := (forwarding{p50: 1.1, throughput: 1}).verdicts(ours, theirs); len(got) != 2 || got[0].met() || got[1].met() {
		t.Errorf("with targets for p50 and throughput: got %+v", got)
	}
}

func TestMedian(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 2, 4}); odd != 2 || even != 3 {
		t.Errorf("got %v and %v, want 2 and 3", odd, even)
	}
}

func TestOnlyAMissedTargetFails(t *testing.T) {
	for value, met := range map[float64]bool{0.5: true, 0.8: true, 0.81: false, math.NaN(): false} {
		var out strings.Builder
		err := judge(&out, []verdict{{what: "other", limit: 1}, {what: "cost", value: value, limit: 0.8}})
		if (err == nil) != met || strings.Contains(out.String(), "MISSED") == met {
			t.Errorf("%v against 0.8: error %v, output %q", value, err, out.String())
		}
	}
}

func TestATurnCountsOnlyIfEveryRequestWasServed(t *testing.T) {
	ctx := t.Context()
	node := devtest.PlainValkey(t)
	direct := proxy{name: "a node", places: []endpoint{{addr: node.Addr}}, nodes: []*devstack.Node{node}}
	small := standard(4, 2000)
	turn := func(tests string) error {
		devtest.Check(t, node.Do(ctx, "CONFIG", "RESETSTAT").Error())
		if _, err := small.generate(ctx, direct, "-t", tests); err != nil {
			return err
		}
		return small.checkServed(ctx, direct)
	}

	if err := turn("set,get"); err == nil || !strings.Contains(err.Error(), "had a value for") {
		t.Errorf("with GETs that miss: got %v", err)
	}
	devtest.Check(t, small.fill(ctx, direct))
	devtest.Check(t, turn("set,get"))
	if err := turn("get"); err == nil || !strings.Contains(err.Error(), "ran 0 SETs") {
		t.Errorf("with SETs that never arrive: got %v", err)
	}
	devtest.Check(t, node.Do(ctx, "CONFIG", "SET", "maxmemory", "1").Error())
	if err := turn("set,get"); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("with error replies: got %v", err)
	}
}

func TestErrorsEndALoadUnlessItCountsThem(t *testing.T) {
	ctx, full := t.Context(), bareValkey(t, 1)
	stranger := full
	stranger.secret = "wrong"
	direct := proxy{name: "a node", places: []endpoint{full, stranger}}
	small := load{own: true, connections: 1, keys: 20, valueBytes: 1}
	if err := small.fill(ctx, direct); err == nil {
		t.Error("a load that counts no errors went on after one")
	}

	small.connections, small.pipeline, small.failures = 2, 4, new(failures)
	devtest.Check(t, small.fill(ctx, direct))
	small.fillAtOnce(ctx, direct.places, small.failures)
	if kinds := small.failures.kinds; kinds["OOM"].count != 20 || kinds["AUTH: ERR"].count != 2 || small.failures.total() != 22 {
		t.Errorf("got %+v", kinds)
	}
}

func TestALoopThatIsNotReportedHasNoBusyTime(t *testing.T) {
	const metrics = `# TYPE leasehold_gateway_loop_busy_seconds_total counter
leasehold_gateway_loop_busy_seconds_total{loop="0"} 1.5
leasehold_gateway_loop_busy_seconds_total{loop="1"} 2.5e-05
`
	if first, second, third := busySeconds(metrics, 0), busySeconds(metrics, 1), busySeconds(metrics, 2); first != 1.5 || second != 2.5e-05 || !math.IsNaN(third) {
		t.Errorf("got %v, %v and %v", first, second, third)
	}
}
