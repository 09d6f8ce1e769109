package gateway

import (
	"sync"
	"testing"
)

func TestPooledMemoryIsReleasedOnceAfterABurst(t *testing.T) {
	const burst = 128 << 20
	var (
		r       releaser
		buffers sync.Pool
	)
	for range 8 { // The race detector has a pool drop some of what it is given.
		buffers.Put(new([burst / 8]byte))
	}
	if r.releaseIfIdle(); r.released != (heapState{}) {
		t.Fatal("memory was released during the burst")
	}
	during := r.last.held
	r.releaseIfIdle()
	after := r.released
	if after.held == 0 || after.held > during/2 {
		t.Errorf("the process held %d bytes during the burst, and %d after the release", during, after.held)
	}
	if r.releaseIfIdle(); r.released != after {
		t.Error("memory was released again")
	}
}
