package nodetime

import (
	"slices"
	"testing"
	"time"

	"example.com/leasehold/gateway/backend"
)

func TestOnlyWorkThatWasInDoubtIsBlamedForASilentNode(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.warm()
		w.sizes["big"] = 300 * ms
		w.Added([]byte("big"), 1e6, time.Now())
		for _, work := range []Work{read("small"), script("sha", "k"), script("new", "k"), read("big")} {
			ticket, err := w.admit(work)
			if err != nil {
				t.Fatal(err)
			}
			ticket.Silenced(node)
			ticket.Release()
		}
		if want := []Stall{{node, "new", "", false}, {node, commandID(newItem(read("big")).id), "hgetall", false}}; !slices.Equal(w.stalls, want) {
			t.Errorf("blamed %v, want %v", w.stalls, want)
		}
		if _, err := w.admit(read("big")); causeOf(err) != Banned {
			t.Errorf("the retry got %v", err)
		}
		time.Sleep(banFor)
		if err := w.run(ms, read("big")); err != nil {
			t.Errorf("after the ban: %v", err)
		}
	})
}

func TestALateReadingSaysWhoStalledTheNode(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.warm()
		w.shared, w.sizes["big"] = false, 300*ms
		w.Added([]byte("big"), 1e6, time.Now())
		for _, c := range []struct {
			work Work
			took time.Duration
		}{{script("new", "k"), ms}, {read("big"), ms}, {script("sha", "k"), 5 * time.Second}} {
			ticket, err := w.admit(c.work)
			if err != nil {
				t.Fatal(err)
			}
			w.stalls = nil
			ticket.Silenced(node)
			ticket.Ran(backend.Reading{Node: node, Measured: true, Exact: true, Took: c.took})
			ticket.Release()
		}
		if err := w.run(ms, read("big")); err != nil || !slices.Equal(w.cleared, []string{"new"}) || !slices.Equal(w.stalls, []Stall{{node, "sha", "", true}}) {
			t.Errorf("cleared %v and blamed %v, and the command got %v", w.cleared, w.stalls, err)
		}
		if took := w.Report()[node]; took < 5*time.Second {
			t.Errorf("%s was reported", took)
		}
	})
}

func TestWorkInDoubtWaitsForTheBansOfOtherGatewaysOnceItsNodeIsBack(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.warm()
		w.sizes["big"] = 370 * ms
		w.Added([]byte("big"), 1e6, time.Now())
		for _, c := range []struct {
			work  Work
			waits bool
		}{{read("small"), false}, {script("sha", "k"), false}, {script("new", "k"), true}} {
			w.recovered = time.Now()
			err := w.run(0, c.work)
			if waited := time.Since(w.recovered) >= banDelay; err != nil || waited != c.waits {
				t.Errorf("%s ran after %s: %v", c.work.Name, time.Since(w.recovered), err)
			}
			if reread := w.bansDue.Equal(w.recovered.Add(banDelay)); reread != c.waits {
				t.Errorf("%s: that the bans were read again is %t", c.work.Name, reread)
			}
		}

		// After such a wait this one could not end by its deadline.
		w.recovered = time.Now().Add(100 * ms)
		if _, err := w.admit(read("big")); causeOf(err) != JustRecovered {
			t.Errorf("got %v", err)
		}
		time.Sleep(100*ms + banDelay)
		if err := w.run(ms, read("big")); err != nil || w.bansDue.Before(w.recovered.Add(banDelay)) {
			t.Errorf("later the bans were not read again, or it got %v", err)
		}
	})
}
