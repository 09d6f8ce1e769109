package mover

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestBulkWorkTakesAQuarterOfANodeUnlessItIsHurriedOrUnlimited(t *testing.T) {
	const steps, step = 100, 2 * time.Millisecond
	limited := Limits{Keys: 1 << 40}
	for name, c := range map[string]struct {
		limits  Limits
		hurried bool
		nodes   []string
		want    time.Duration
	}{
		"one worker":            {limited, false, []string{"a"}, 4 * steps * step},
		"two on one node":       {limited, false, []string{"a", "a"}, 8 * steps * step},
		"two on separate nodes": {limited, false, []string{"a", "b"}, 4 * steps * step},
		"hurried":               {limited, true, []string{"a"}, steps * step},
		"unlimited":             {Limits{}, false, []string{"a"}, steps * step},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, ctx, began := newPacer(c.limits), withNodeTimeBudget(context.Background()), time.Now()
			if c.hurried {
				p.bypass()
			}
			var workers sync.WaitGroup
			for _, addr := range c.nodes {
				workers.Go(func() {
					for range steps {
						time.Sleep(step)
						budgetOf(ctx).charge(addr, step)
						if err := p.wait(ctx, 0, 0); err != nil {
							t.Error(err)
						}
					}
				})
			}
			workers.Wait()
			if took := time.Since(began); took != c.want {
				t.Errorf("%s: it took %v, want %v", name, took, c.want)
			}
		})
	}
}
