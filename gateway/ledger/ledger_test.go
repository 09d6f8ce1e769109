package ledger

import (
	"log/slog"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestAFailedReportLeavesTheLedgerToTheQuotas(t *testing.T) {
	for name, report := range map[string]func(*Ledger) bool{
		"slowlog": func(l *Ledger) bool { return l.AddSlow(SlowBatch{Entries: []string{"entry"}}) },
		"stats": func(l *Ledger) bool {
			_, stored := l.ReportStats("gateway", StatsReport{}, false)
			return stored
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, node := openFormatOne(t, slog.New(slog.DiscardHandler))
			devtest.Check(t, node.Do(t.Context(), "SET", l.prefix+name, "not a hash").Error())
			if report(l) {
				t.Fatal("the report was stored")
			}
			if l.Away() {
				t.Error("the quotas now do without the ledger")
			}
		})
	}
}

func TestAReportThatArrivesAgainIsCountedOnce(t *testing.T) {
	l, _ := openFormatOne(t, slog.New(slog.DiscardHandler))
	// Serials start from the clock, in microseconds.
	const first, clockSetBack = 1_800_000_000_000_000, -1_000_000
	for _, step := range []struct{ serial, want int64 }{{0, 1}, {0, 1}, {1, 2}, {0, 2}, {1, 2}, {2, 3}, {clockSetBack, 4}, {clockSetBack + 1, 5}} {
		report := StatsReport{Serial: first + step.serial, Added: map[string]int64{"n": 1}, TTL: time.Hour}
		stats := answered(t, func() (Stats, bool) { return l.ReportStats("gateway", report, true) })
		if stats.Counts["n"] != step.want {
			t.Fatalf("after serial %d the count is %d, want %d", step.serial, stats.Counts["n"], step.want)
		}
	}
}
