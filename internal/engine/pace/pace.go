// Package pace keeps tenantd's bulk work, such as wiping or browsing keys, from taking a node away from its
// tenants. A job works in steps of about stepTime, by the node's own clock, and rests after each. It thus
// takes at most a quarter of the node's time.
package pace

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"
)

const (
	stepTime = 2 * time.Millisecond
	// After a step, the node is left alone for RestFactor times as long as the step took.
	RestFactor = 3
	// firstSize is the number of keys in the first step. It is small because nothing is known yet about their
	// cost.
	firstSize = 10
)

// Job is work on one node. It is not safe for concurrent use.
type Job struct {
	client        valkey.Client
	size, maxSize int
	// spent is the node's time in the present step.
	spent time.Duration
}

// NewJob returns a job whose steps have up to most keys. The client's user needs TIME.
func NewJob(client valkey.Client, most int) *Job {
	return &Job{client: client, size: min(firstSize, most), maxSize: most}
}

// Size returns how many keys the present step should take.
func (j *Job) Size() int { return j.size }

// Do runs commands as part of the present step.
func (j *Job) Do(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	replies, spent := Timed(ctx, j.client, commands...)
	j.spent += spent
	return replies
}

// Timed runs commands between two TIME commands, and returns how long they took by the node's own clock. The
// round trip's duration would also include the network and other clients' commands.
func Timed(ctx context.Context, client valkey.Client, commands ...valkey.Completed) (_ []valkey.ValkeyResult, spent time.Duration) {
	began := time.Now()
	clock := func() valkey.Commands { return valkey.Commands{client.B().Time().Build()} }
	replies := client.DoMulti(ctx, slices.Concat(clock(), commands, clock())...)
	spent = time.Since(began) // This is the upper bound, in case the node's clock cannot be read or jumps forward.
	before, errBefore := replies[0].AsIntSlice()
	after, errAfter := replies[len(replies)-1].AsIntSlice()
	if cmp.Or(errBefore, errAfter) == nil && len(before) == 2 && len(after) == 2 {
		spent = min(spent, max(0, time.Duration(after[0]-before[0])*time.Second+time.Duration(after[1]-before[1])*time.Microsecond))
	}
	return replies[1 : len(replies)-1], spent
}

// Rest ends a step. It leaves the node to others for a while, or until ctx ends, and
// sizes the next step by the time that this one took.
func (j *Job) Rest(ctx context.Context) {
	fitting := int(time.Duration(j.size) * stepTime / max(j.spent, time.Microsecond))
	j.size = max(1, min(fitting, 2*j.size, j.maxSize))
	select {
	case <-time.After(RestFactor * j.spent):
	case <-ctx.Done():
	}
	j.spent = 0
}
