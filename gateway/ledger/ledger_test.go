package ledger

import (
	"log/slog"
	"testing"

	"example.com/leasehold/internal/devstack/devtest"
)

func TestAFailedReportLeavesTheLedgerToTheQuotas(t *testing.T) {
	for name, report := range map[string]func(*Ledger) bool{
		"slowlog": func(l *Ledger) bool { return l.AddSlow(SlowBatch{Entries: []string{"entry"}}, 0) },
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
