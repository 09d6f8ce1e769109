package connection

import "testing"

func TestWindowFollowsTheSizeOfReplies(t *testing.T) {
	var w window
	depth := func(afterReplies, ofBytes int) (n int) {
		for range afterReplies {
			w.observe(ofBytes)
		}
		for probe := w; !probe.full(); n++ {
			probe.enter(10)
		}
		return n
	}
	for _, step := range []struct{ replies, bytes, want int }{
		{0, 0, firstWindow}, {1000, 100, maxWindow}, {1, 1 << 20, 8}, {1, 32 << 20, 1}, {1000, 100, maxWindow},
	} {
		if got := depth(step.replies, step.bytes); got != step.want {
			t.Errorf("after %d replies of %d bytes, %d commands fit; want %d", step.replies, step.bytes, got, step.want)
		}
	}
}
