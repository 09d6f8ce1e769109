package mover

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASwitchIsRefusedIfItsComparisonDoesNotEnd(t *testing.T) {
	for name, c := range map[string]struct {
		comparison, answeredAfter time.Duration
		refusal                   string
	}{
		"it ends in time": {19 * time.Second, 19 * time.Second, ""},
		"it goes on":      {time.Hour, 20 * time.Second, "still being compared"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			s := &Syncer{backlog: newBacklog(), pacer: newPacer(Limits{}), compareNow: make(chan struct{}, 1), ctx: ctx}
			s.counters.recordParity(Parity{Began: time.Now().Add(-time.Second), Ended: time.Now(), Passed: true})
			go func() {
				<-s.compareNow
				if began := time.Now(); sleep(ctx, c.comparison) {
					s.counters.recordParity(Parity{Began: began, Ended: time.Now(), Passed: true})
				}
			}()

			asked := time.Now()
			err := s.CheckReady(ctx, time.Second)
			if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%s: got %v, want the refusal %q", name, err, c.refusal)
			}
			if took := time.Since(asked).Truncate(time.Second); took != c.answeredAfter {
				t.Errorf("%s: it was answered after %v, want %v", name, took, c.answeredAfter)
			}
		})
	}
}
