// Package mirror keeps the follower of a migration with the strategy ttl close to
// the tenant's keys. Overwrites, deletes and changes of expiry go to both sides.
// Any other write deletes its keys on the follower, which costs a miss later.
//
// No client waits for the follower's reply. A write that may not have reached it
// is counted, and tenantd then compares both sides again before any switch.
package mirror

import (
	"bytes"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

const (
	// One read in sampleOneIn is compared, up to roundSamples in each sampleRound.
	sampleOneIn  = 16
	roundSamples = 32
	sampleRound  = 100 * time.Millisecond
)

// Tally counts for a tenant's mirrors. It is safe for concurrent use.
type Tally struct{ reads, differing, failed atomic.Int64 }

// Take returns the counts since the last call.
func (t *Tally) Take() usage.Mirror {
	return usage.Mirror{Reads: t.reads.Swap(0), Differing: t.differing.Swap(0), Failed: t.failed.Swap(0)}
}

// Side is the leader or the follower of a migration.
type Side struct {
	Keys *route.Map
	// Router returns a new router, in RESP2, that may read and write.
	Router func() *route.Router
}

// Mirror is one placement's follower. It is safe for concurrent use.
type Mirror struct {
	leader, follower Side
	tally            *Tally
	samples          chan sample
	comparing        *periodic.Job
}

// sample is a key that a client has read. Only a string's value is compared.
type sample struct {
	key      []byte
	database int
	isString bool
}

// New returns a mirror that has nothing to do yet.
func New(leader, follower Side, tally *Tally) *Mirror {
	m := &Mirror{leader: leader, follower: follower, tally: tally, samples: make(chan sample, roundSamples)}
	m.comparing = periodic.New(m.compare)
	return m
}

// Close stops comparing.
func (m *Mirror) Close() { m.comparing.Close() }

// moves reports whether the follower has a key on another cluster.
func (m *Mirror) moves(key []byte) bool {
	cluster := func(keys *route.Map) string { return keys.Clusters[keys.TargetOf(key).Cluster].Config().Name }
	return cluster(m.leader.Keys) != cluster(m.follower.Keys)
}

// Sample may have one of a read's keys compared on both sides. It does not wait.
func (m *Mirror) Sample(database int, spec *command.Spec, args [][]byte) {
	if rand.IntN(sampleOneIn) != 0 || len(m.samples) == cap(m.samples) {
		return
	}
	keys := spec.AppendKeys(nil, args)
	if len(keys) == 0 {
		return
	}
	if key := keys[rand.IntN(len(keys))]; m.moves(key) {
		select {
		case m.samples <- sample{bytes.Clone(key), database, spec.ReadsStrings}:
			m.comparing.Within(sampleRound)
		default:
		}
	}
}

func (m *Mirror) compare() time.Duration {
	samples := make([]sample, len(m.samples))
	for i := range samples {
		samples[i] = <-m.samples
	}
	// A write can be on its way to one side, so a difference counts only if it lasts.
	found, differing := m.read(samples)
	if len(differing) > 0 {
		time.Sleep(sampleRound / 10)
		_, differing = m.read(differing)
	}
	m.tally.reads.Add(int64(found))
	m.tally.differing.Add(int64(len(differing)))
	return periodic.Never
}

// read returns how many of the keys the leader has, and those of them that differ.
func (m *Mirror) read(samples []sample) (found int, differing []sample) {
	ask := func(side Side) [][]byte {
		calls := make([]route.Call, len(samples))
		for i, s := range samples {
			name := "EXISTS"
			if s.isString {
				name = "GET"
			}
			calls[i] = route.Call{Wire: resp.AppendCommand(nil, []byte(name), s.key), To: side.Keys.TargetOf(s.key), Scope: route.OnNode}
			calls[i].To.Database = s.database
		}
		return side.Router().Do(calls...)
	}
	ours, theirs := ask(m.leader), ask(m.follower)
	for i, reply := range ours {
		if resp.IsError(reply) || resp.IsNull(reply) || string(reply) == ":0\r\n" {
			continue
		}
		found++
		if !bytes.Equal(reply, theirs[i]) {
			differing = append(differing, samples[i])
		}
	}
	return found, differing
}
