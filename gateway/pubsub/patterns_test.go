package pubsub

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyWhatFollowsAPatternsFirstStarAddsToItsWeight(t *testing.T) {
	for pattern, want := range map[string]int{"a-long-literal-start:*": 1, "user:*:events": 1, "*:12345678": 2, "a*1234*6789*23456": 2} {
		if got := patternWeight(pattern); got != want {
			t.Errorf("%s counts as %d, want %d", pattern, got, want)
		}
	}
}

func TestPatternsAreListedOnlyWhenThatCanChangeTheAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		elsewhere, listings, busy := []string{"x"}, 0, false
		set := patternSet{limit: 3, busy: func() bool { return busy }, list: func() ([]string, []byte) {
			listings++
			return elsewhere, nil
		}}
		add := func(why, pattern string, wantFits bool, wantListings int) {
			t.Helper()
			if fits, _ := set.add([]string{pattern}); fits != wantFits || listings != wantListings {
				t.Fatalf("%s: fits is %t after %d listings, want %t after %d", why, fits, listings, wantFits, wantListings)
			}
		}
		add("the first", "a", true, 1)
		add("just after a listing", "b", true, 1)
		add("one too many, although the node has yet to list ours", "c", false, 2)
		time.Sleep(time.Second)
		add("one that this gateway has", "a", true, 2)
		busy = true
		add("one that another has, while a listing would wait", "x", true, 2)

		set.remove("a")
		add("one too many, while a subscriber is left", "c", false, 3)
		set.remove("x")
		elsewhere = nil
		add("after another gateway's has ended", "c", true, 4)
	})
}
