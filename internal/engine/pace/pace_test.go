package pace

import (
	"testing"
	"testing/synctest"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestMain(m *testing.M) { devtest.Main(m) }

func TestStepsFollowTheCostOfKeysAndTakeAQuarterOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := NewJob(nil, 1000)
		for _, c := range []struct {
			perKey time.Duration
			size   int
		}{{time.Microsecond, 1000}, {100 * time.Microsecond, 20}, {time.Second, 1}, {10 * time.Microsecond, 200}} {
			var worked time.Duration
			began := time.Now()
			for range 10 {
				job.spent = time.Duration(job.Size()) * c.perKey
				worked += job.spent
				job.Rest(t.Context())
			}
			if rested := time.Since(began); job.Size() != c.size || rested != 3*worked {
				t.Errorf("at %v a key: steps of %d keys, want %d; %v of rest for %v of work", c.perKey, job.Size(), c.size, rested, worked)
			}
		}
	})
}

func TestStepIsChargedTheTimeThatTheNodeTook(t *testing.T) {
	client, err := devtest.PlainValkey(t).Client(0)
	devtest.Check(t, err)
	const spin = `local function now() local t = redis.call('TIME') return t[1] * 1e6 + t[2] end
		local stop = now() + 20000 while now() < stop do end return 7`
	job := NewJob(client, 1000)
	replies := job.Do(t.Context(), client.B().Eval().Script(spin).Numkeys(0).Build())
	if got, err := replies[0].AsInt64(); len(replies) != 1 || got != 7 || job.spent < 20*time.Millisecond {
		t.Errorf("got %d replies, the first being %d (error %v), and a charge of %v", len(replies), got, err, job.spent)
	}
}
