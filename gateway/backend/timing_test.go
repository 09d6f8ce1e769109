package backend

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

type timer struct {
	holds    atomic.Int32
	readings chan Reading
}

func newTimer() *timer { return &timer{readings: make(chan Reading, 1)} }

func (t *timer) Hold()         { t.holds.Add(1) }
func (t *timer) Release()      { t.holds.Add(-1) }
func (t *timer) Ran(r Reading) { t.readings <- r }
func (t *timer) Blocked()      {}
func (t *timer) Silenced(Node) {}

// spin returns a command that keeps a node busy for a time.
func spin(d time.Duration, padding int) []byte {
	const script = "local ends = os.clock() + ARGV[1] / 1000 while os.clock() < ends do end return #ARGV[2]"
	return resp.AppendCommand(nil, "EVAL", script, "0", strconv.FormatInt(d.Milliseconds(), 10), strings.Repeat("x", padding))
}

func TestEachTimedJobOfAPipelineGetsItsOwnReplyAndTime(t *testing.T) {
	node := devtest.PlainValkey(t)
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}, MaxReply: 8 << 20})
	big := strings.Repeat("v", 1<<20)
	jobs := []struct {
		Job
		untimed, inexact bool
		least            time.Duration
		want             string
	}{
		{Job: Job{Wire: spin(40*time.Millisecond, 1)}, least: 20 * time.Millisecond, want: ":1\r\n"},
		{Job: Job{Wire: spin(0, 2)}, want: ":2\r\n"},
		{Job: Job{Wire: spin(40*time.Millisecond, 3)}, untimed: true, want: ":3\r\n"},
		{Job: Job{Wire: append(resp.AppendCommand(nil, "PING"), spin(40*time.Millisecond, 4)...), Skip: 1}, least: 20 * time.Millisecond, want: ":4\r\n"},
		{Job: Job{Wire: resp.AppendCommand(nil, "ECHO", big)}, inexact: true, want: string(resp.AppendBulk(nil, big))},
	}
	results, timers := make(outcomes, len(jobs)), make([]*timer, len(jobs))
	began := time.Now()
	for i, job := range jobs {
		if job.Deadline, job.Receiver = time.Now().Add(time.Minute), results; !job.untimed {
			timers[i] = newTimer()
			job.Timer = timers[i]
		}
		conn.Post(&job.Job)
	}
	var sum time.Duration
	for i, job := range jobs {
		if got := <-results; got.reply != job.want {
			t.Fatalf("job %d: got %.40q", i, got.reply)
		}
		if job.untimed {
			continue
		}
		r := <-timers[i].readings
		if sum += r.Took; !r.Measured || r.Took < job.least || r.Exact == job.inexact || r.Node.Addr != node.Addr || timers[i].holds.Load() != 0 {
			t.Errorf("job %d: got %+v, with %d holds", i, r, timers[i].holds.Load())
		}
	}
	if elapsed := time.Since(began); sum > elapsed-20*time.Millisecond {
		t.Errorf("the readings add up to %s of %s, so they hold the untimed job too", sum, elapsed)
	}
}

func TestAJobIsTimedAfterItsDeadlineAndItsConnectionHasBeenClosed(t *testing.T) {
	node := devtest.PlainValkey(t)
	conn := sharedConn(t, node.Addr, Profile{User: snapshot.User{Name: "default", Password: "any"}})
	run(conn, time.Minute, "PING")
	result, timer := make(outcomes, 1), newTimer()
	conn.Post(&Job{Wire: spin(600*time.Millisecond, 0), Deadline: time.Now().Add(200 * time.Millisecond), Timer: timer, Receiver: result})
	if got := <-result; got.why != NoReply {
		t.Fatalf("got %+v", got)
	}
	conn.PostClose()
	if r := <-timer.readings; !r.Measured || r.Took < 300*time.Millisecond {
		t.Errorf("got %+v", r)
	}
}
