package fault

import (
	"sync"
	"time"
)

// delayedReplies is the replies that latency rules keep waiting.
type delayedReplies struct {
	mu sync.Mutex
	// wanted says that the tenant has a latency rule.
	wanted bool
	// timers has true for one that was cut short.
	timers map[*time.Timer]bool
}

// Hold calls release, from another goroutine, after a delay. It does so early
// once the tenant has no latency rule left, so that deleting one ends its harm.
func (in *Injector) Hold(delay time.Duration, release func(early bool)) {
	h := &in.held
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.wanted {
		go release(true)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		h.mu.Lock()
		early := h.timers[timer]
		delete(h.timers, timer)
		h.mu.Unlock()
		release(early)
	})
	if h.timers == nil {
		h.timers = make(map[*time.Timer]bool)
	}
	h.timers[timer] = false
}

func (h *delayedReplies) follow(wanted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wanted = wanted
	if wanted {
		return
	}
	for timer := range h.timers {
		if timer.Stop() {
			h.timers[timer] = true
			timer.Reset(0)
		}
	}
}
