// Package periodic runs a tenant's background work when it is due. Between runs a
// job has no goroutine, so an idle tenant costs a timer and nothing more.
package periodic

import (
	"math"
	"sync"
	"time"
)

// Never is the wait of a job that has nothing to do until Within is called.
const Never time.Duration = math.MaxInt64

// Job is work of which at most one run is under way. It is safe for concurrent use.
type Job struct {
	run func() (wait time.Duration)

	mu      sync.Mutex
	ended   sync.Cond
	timer   *time.Timer
	due     time.Time // zero when no run is asked for
	running bool
	closed  bool
}

// New returns a job that is not yet due. Each run returns the longest wait
// before the next.
func New(run func() (wait time.Duration)) *Job {
	j := &Job{run: run}
	j.ended.L = &j.mu
	j.timer = time.AfterFunc(Never, j.fire)
	return j
}

// Within has a run begin after wait at the latest. If a run is under way then, the next begins when it ends.
func (j *Job) Within(wait time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.advanceLocked(wait) && !j.running {
		j.timer.Reset(wait)
	}
}

func (j *Job) advanceLocked(wait time.Duration) bool {
	if wait == Never || j.closed {
		return false
	}
	due := time.Now().Add(wait)
	if !j.due.IsZero() && !due.Before(j.due) {
		return false
	}
	j.due = due
	return true
}

func (j *Job) fire() {
	j.mu.Lock()
	if j.running || j.closed || j.due.IsZero() {
		j.mu.Unlock()
		return
	}
	j.running, j.due = true, time.Time{}
	j.mu.Unlock()

	wait := j.run()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.running = false
	j.advanceLocked(wait)
	if !j.due.IsZero() && !j.closed {
		j.timer.Reset(time.Until(j.due))
	}
	j.ended.Broadcast()
}

// Close waits for the present run, and allows no more.
func (j *Job) Close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closed = true
	j.timer.Stop()
	for j.running {
		j.ended.Wait()
	}
}
