package gateway

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// releaseEvery is how often a gateway looks for memory that a burst has left behind. Go's own collections
// are two minutes apart in an idle program, and it takes two of them to free a pooled buffer.
const releaseEvery = 30 * time.Second

// heapState is the bytes that Go holds from the system, and the bytes that it has allocated since the start.
type heapState struct{ held, allocated uint64 }

func readHeap() heapState {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return heapState{held: samples[0].Value.Uint64() - samples[1].Value.Uint64(), allocated: samples[2].Value.Uint64()}
}

// releaser gives unused memory back to the system.
type releaser struct {
	// last is the state at the previous check, and released the state just after the previous release.
	last, released heapState
}

func releaseIdleMemory(ctx context.Context) {
	var r releaser
	for ticks := time.Tick(releaseEvery); ; {
		select {
		case <-ticks:
			r.releaseIfIdle()
		case <-ctx.Done():
			return
		}
	}
}

// releaseIfIdle releases memory if the heap has grown by a quarter since the last release, and so little has been
// allocated lately that the memory is not needed.
func (r *releaser) releaseIfIdle() {
	now := readHeap()
	if now.held > r.released.held/4*5 && now.allocated-r.last.allocated < now.held/8 {
		runtime.GC()
		debug.FreeOSMemory() // This is the second collection.
		r.released = readHeap()
	}
	r.last = now
}
