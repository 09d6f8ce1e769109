// Package chaos holds traffic that checks every reply, and the test that runs it
// through random faults.
package chaos

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

// Load says what one client does. No other client may use its tag in its database.
type Load struct {
	Addr   string
	Tenant api.CreatedTenant
	// Tag is the hash tag of its keys.
	Tag      string
	Database int
	// Lossy says that its node may fail over or restart, and so forget writes.
	Lossy bool
	// Varied adds transactions, large values, reads that span nodes and keys that expire. The
	// tenant's partial_reads must not be nil.
	Varied bool
}

// Client sends pipelines on one connection, and fails its test on a reply that
// is wrong, is another's or never comes.
type Client struct {
	Load
	// Served counts the rounds without an error, and Failed the errors.
	Served, Failed atomic.Int64
	// Stop ends the traffic after the present round. The test's end calls it too.
	Stop func()

	conn           *wire.Conn
	value, counter string
	failure        atomic.Pointer[string]

	// written is the last round whose SET succeeded. possible has the others whose
	// value may be there: one that timed out, or if Lossy an earlier one.
	written  int
	possible map[int]bool
	// counted is the number of INCRs that succeeded, and unsure of those that timed out.
	counted, unsure int
	// spoiled says that a command of the present transaction has been refused.
	spoiled bool
}

// Start starts a client.
func Start(t testing.TB, load Load) *Client {
	t.Helper()
	c := &Client{
		Load: load, conn: wire.SignIn(t, load.Addr, load.Tenant.Credential, 2),
		value: "{" + load.Tag + "}:value", counter: "{" + load.Tag + "}:counter", possible: make(map[int]bool),
	}
	c.conn.Want("+OK", "SELECT", strconv.Itoa(load.Database))
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for round := 1; !stopped.Load(); round++ {
			if err := c.run(round); err != nil {
				t.Errorf("tenant %s, tag %s, round %d: %v", load.Tenant.Name, load.Tag, round, err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	c.Stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	t.Cleanup(c.Stop)
	return c
}

// LastFailure returns the latest error reply, or "".
func (c *Client) LastFailure() string {
	if text := c.failure.Load(); text != nil {
		return *text
	}
	return ""
}

// Progress returns a check that succeeds once a round that begins after this call
// has had no error.
func (c *Client) Progress() func() error {
	before := c.Served.Load()
	return func() error {
		if c.Served.Load() < before+2 {
			return fmt.Errorf("tenant %s, tag %s is not served; its last error was %q", c.Tenant.Name, c.Tag, c.LastFailure())
		}
		return nil
	}
}

type step struct {
	words []string
	check func(wire.Value) error
}

func (c *Client) steps(round int) []step {
	const largeEvery, largeBytes = 100, 300 << 10
	value := c.mark() + strconv.Itoa(round) + " "
	if c.Varied && round%largeEvery == 0 {
		value += strings.Repeat("v", largeBytes)
	}
	steps := []step{
		{[]string{"SET", c.value, value}, func(reply wire.Value) error { return c.checkSet(round, reply) }},
		{[]string{"INCR", c.counter}, c.checkCount},
		{[]string{"GET", c.value}, c.checkValue},
		{[]string{"INCR", c.counter}, c.checkCount},
	}
	if !c.Varied {
		return steps
	}
	return append(steps,
		step{[]string{"MGET", c.value, "absent" + strconv.Itoa(round)}, c.each(c.checkValue, c.is("nil"))},
		step{[]string{"SET", c.expiring(), "v", "EX", "100"}, c.is("+OK")},
		step{[]string{"MULTI"}, c.is("+OK")},
		step{[]string{"INCR", c.counter}, c.checkQueued},
		step{[]string{"GET", c.value}, c.checkQueued},
		step{[]string{"EXEC"}, c.checkExec},
	)
}

// expiring returns a key that has an event in each round, and whose name says whose it is.
func (c *Client) expiring() string { return "{" + c.Tag + "}:" + c.mark() }

func (c *Client) checkQueued(reply wire.Value) error {
	c.spoiled = c.spoiled || reply.Kind == '-'
	return c.is("+QUEUED")(reply)
}

func (c *Client) checkExec(reply wire.Value) error {
	if !c.spoiled {
		return c.each(c.checkCount, c.checkValue)(reply)
	}
	c.spoiled = false
	if !strings.HasPrefix(reply.String(), "-EXECABORT") {
		return errors.New("want EXECABORT")
	}
	return nil
}

func (c *Client) run(round int) error {
	steps, failed := c.steps(round), c.Failed.Load()
	var pipeline strings.Builder
	for _, s := range steps {
		pipeline.WriteString(wire.Encode(s.words...))
	}
	if err := c.conn.TryWrite(pipeline.String()); err != nil {
		return err
	}
	for _, s := range steps {
		reply, err := c.conn.TryRead()
		if err == nil {
			err = s.check(reply)
		}
		if err != nil {
			return fmt.Errorf("%s got %.200s: %w", s.words[0], reply, err)
		}
	}
	if c.Failed.Load() == failed {
		c.Served.Add(1)
	}
	return nil
}

// mark starts each of the client's values.
func (c *Client) mark() string {
	return c.Tenant.Name + " " + c.Tag + "@" + strconv.Itoa(c.Database) + " "
}

// fails reports whether a reply is an error that a fault may cause, and counts it.
func (c *Client) fails(reply wire.Value) (failed, mayHaveRun bool) {
	code, _, _ := strings.Cut(reply.Text, " ")
	if reply.Kind != '-' || code != "UNAVAILABLE" && code != "TIMEOUT" {
		return false, false
	}
	c.failure.Store(&reply.Text)
	c.Failed.Add(1)
	return true, code == "TIMEOUT"
}

func (c *Client) is(want string) func(wire.Value) error {
	return func(reply wire.Value) error {
		if failed, _ := c.fails(reply); !failed && reply.String() != want {
			return fmt.Errorf("want %s", want)
		}
		return nil
	}
}

// each checks the elements of an array. An error in its place stands for them all.
func (c *Client) each(checks ...func(wire.Value) error) func(wire.Value) error {
	return func(reply wire.Value) (err error) {
		if reply.Kind != '-' && len(reply.Items) != len(checks) {
			return fmt.Errorf("want %d elements", len(checks))
		}
		for i, check := range checks {
			element := reply
			if reply.Kind != '-' {
				element = reply.Items[i]
			}
			err = errors.Join(err, check(element))
		}
		return err
	}
}

func (c *Client) checkSet(round int, reply wire.Value) error {
	switch failed, mayHaveRun := c.fails(reply); {
	case mayHaveRun:
		c.possible[round] = true
	case failed:
	case reply.String() != "+OK":
		return errors.New("want OK")
	default:
		if c.Lossy {
			c.possible[c.written] = true
		}
		c.written = round
	}
	return nil
}

func (c *Client) checkValue(reply wire.Value) error {
	if failed, _ := c.fails(reply); failed {
		return nil
	}
	round := 0 // stands for no value
	if !reply.Null {
		rest, ours := strings.CutPrefix(reply.Text, c.mark())
		digits, _, _ := strings.Cut(rest, " ")
		if round, _ = strconv.Atoi(digits); !ours || reply.Kind != '$' || round == 0 {
			return errors.New("that is not one of this client's values")
		}
	}
	if round != c.written && !c.possible[round] {
		return fmt.Errorf("want the value of round %d", c.written)
	}
	return nil
}

func (c *Client) checkCount(reply wire.Value) error {
	if failed, mayHaveRun := c.fails(reply); failed {
		if mayHaveRun {
			c.unsure++
		}
		return nil
	}
	c.counted++
	n, err := strconv.Atoi(reply.Text)
	if err != nil || reply.Kind != ':' || n > c.counted+c.unsure || n < c.counted && !c.Lossy {
		return fmt.Errorf("%d INCRs were acknowledged, and %d more may have run", c.counted, c.unsure)
	}
	return nil
}
