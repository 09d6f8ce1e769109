package provision

import (
	"testing"
	"time"
)

func TestRoutineWorkIsSpacedOutOnlyInLargeClusters(t *testing.T) {
	rc := reconciler{Provisioner: &Provisioner{Config: Config{Interval: time.Second}}}
	for nodes, want := range map[int64][2]time.Duration{0: {time.Second, 30 * time.Second}, 10: {time.Second, 30 * time.Second}, 400: {10 * time.Second, 20 * time.Minute}} {
		rc.nodeCount.Store(nodes)
		if got := [2]time.Duration{rc.scaledInterval(1, fullRatePollNodes), rc.scaledInterval(auditIntervals, fullRateAuditNodes)}; got != want {
			t.Errorf("%d nodes get a poll and an audit every %v, want %v", nodes, got, want)
		}
	}
}
