package memory

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A gateway runs routinePerSecond rounds a second whose measurements could wait, and more while fewer than
// fewRounds are running. Rounds are quick while the gateway and the nodes have time to spare, so few overlap then.
const (
	routinePerSecond = 50
	fewRounds        = 8
)

// RoutineLimit is a gateway's limit on rounds whose measurements could wait. If a thousand busy tenants were
// measured at once, the scripts would keep nodes from serving commands for seconds.
type RoutineLimit struct {
	rate *rate.Limiter
	// running counts all rounds that are under way.
	running atomic.Int32
}

// NewRoutineLimit returns a limit for all of a gateway's tenants to share.
func NewRoutineLimit() *RoutineLimit {
	return &RoutineLimit{rate: rate.NewLimiter(routinePerSecond, routinePerSecond)}
}

func (l *RoutineLimit) allows(now time.Time) bool {
	return l.running.Load() < fewRounds || l.rate.AllowN(now, 1)
}
