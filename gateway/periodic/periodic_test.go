package periodic

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestRunsWhenFirstDueAndNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var began []time.Duration
		j := New(func() time.Duration {
			began = append(began, time.Since(start))
			time.Sleep(3 * time.Second)
			if len(began) == 2 {
				return 10 * time.Second
			}
			return Never
		})
		j.Within(time.Hour)
		j.Within(time.Second)
		j.Within(time.Minute)
		time.Sleep(2 * time.Second)
		j.Within(0) // during the first run
		time.Sleep(16 * time.Second)
		j.Within(0)
		j.Close() // during the third
		if closed := time.Since(start); closed != 20*time.Second {
			t.Errorf("Close returned after %s", closed)
		}
		time.Sleep(2 * time.Hour)
		if want := []time.Duration{time.Second, 4 * time.Second, 17 * time.Second}; !slices.Equal(began, want) {
			t.Errorf("runs began at %v, want %v", began, want)
		}
	})
}
