package route

import (
	"bytes"
	"slices"
	"time"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// Succession links a router to the placement that follows its own. A migration ends a placement by fencing its users:
// they lose every permission, and never get one back. So a call that is refused did not run, and neither did any call
// behind it on that connection.
type Succession struct {
	// Replaced is closed once the gateway has a later placement.
	Replaced <-chan struct{}
	// Router then returns a new router like this one, on the latest.
	Router func() *Router
	// Overdue is called when a call could wait no longer for the next placement. It must not block.
	Overdue func()
}

// Scope says what a call works on, and so whether it can be sent to another placement.
type Scope uint8

const (
	// OnKeys calls go wherever their keys are, or anywhere without any.
	OnKeys Scope = iota
	// OnKeyspace calls need one node to hold every key.
	OnKeyspace
	// OnNode calls are about one node, and mean nothing on another placement. After a switch they get Relocating, on
	// which Across starts its work again.
	OnNode
)

// fenced reports whether a node's error shows that the user has been fenced. The gateway sends nothing else that a user
// is denied, except RESTORE.
func fenced(reply []byte) bool {
	code := string(resp.ErrorCode(reply))
	return code == "NOPERM" || code == "EXECABORT" && bytes.Contains(reply, []byte("because of: NOPERM")) ||
		bytes.HasPrefix(reply, []byte("-UNBLOCKED client unblocked via"))
}

// Replaced reports whether the gateway has a later placement than the router's.
func (r *Router) Replaced() bool {
	if r.Succession == nil {
		return false
	}
	select {
	case <-r.Succession.Replaced:
		return true
	default:
		return false
	}
}

// Across returns the reply of work, which it repeats on the latest placement for
// as long as a switch interrupts it.
func (r *Router) Across(work func(*Router) []byte) []byte {
	var earlier Trouble
	if r.Trouble != nil {
		earlier = *r.Trouble
	}
	for {
		reply := work(r)
		if !resp.IsError(reply) || !bytes.Contains(reply, resp.Text(Relocating())) || !r.Replaced() {
			return reply
		}
		next := r.successor(r.Task)
		if r.Trouble != nil {
			r.Trouble.Cause = earlier.Cause // The interruption is no failure.
		}
		next.Pace, next.Database, next.Trouble, r = r.Pace, r.Database, r.Trouble, next
	}
}

func (r *Router) successor(task *loop.Task) *Router {
	next := r.Succession.Router()
	next.Task, next.Merging, next.Panicked = task, r.Merging, r.Panicked
	return next
}

// handOver holds rejected calls until the gateway has the next placement, and sends them there in order. A call that
// reaches heldUntil first is answered with Relocating.
func (r *Router) handOver(task *loop.Task, calls []*Call) {
	began := time.Now()
	for len(calls) > 0 && !r.Replaced() {
		soonest := slices.MinFunc(calls, func(a, b *Call) int { return a.heldUntil().Compare(b.heldUntil()) })
		until := soonest.heldUntil()
		task.Off(func() {
			select {
			case <-r.Succession.Replaced:
			case <-time.After(time.Until(until)):
			}
		})
		// When a call has run out of time, the calls before it are failed with it.
		now, last := time.Now(), -1
		for i, c := range calls {
			c.trouble.delayed(usage.Migration, now.Sub(began))
			if now.After(c.heldUntil()) {
				last = i
			}
		}
		for _, c := range calls[:last+1] {
			r.Succession.Overdue()
			if c.rejection.restores {
				r.fail(c, refusal.NotNow(usage.Migration, "RESTORE is withheld until the node that holds these keys is seen to check payloads, or the tenant is being moved"))
			} else {
				r.fail(c, relocating())
			}
		}
		calls = calls[last+1:]
	}
	if len(calls) == 0 {
		return
	}
	next := r.successor(task)
	next.Faults = nil // The fault rules have already been applied to these calls.
	for _, c := range calls {
		next.until, next.Trouble = c.deadline, c.trouble
		if failed := next.adopt(c); failed != nil {
			r.fail(c, failed)
		}
	}
}

// heldUntil is shortly before the deadline, so that no call goes to the next placement with no time left to run.
func (c *Call) heldUntil() time.Time { return c.deadline.Add(-c.policy.Timeout() / 10) }

// relay answers a call with the reply that it got on a later placement.
type relay struct{ call *Call }

func (to relay) Answer(reply []byte) { to.call.router.finish(to.call, reply) }

// adopt starts a call of an earlier placement on this router, or returns its error.
// Keys that were together there can be apart here, so it reads the commands again.
func (r *Router) adopt(c *Call) (failed *refusal.Error) {
	if c.Scope == OnNode || c.Scope == OnKeyspace && r.keys.Sharded() {
		return relocating()
	}
	r.Database = c.To.Database
	next := &Call{
		Wire: c.Wire, Skip: c.Skip, To: r.keys.Anywhere(), Scope: c.Scope, Aim: c.Aim, Writes: c.Writes, Fragile: r.keys.Sharded(),
		Scripts: c.Scripts, Grew: c.Grew, Rewire: c.Rewire, Housekeeping: c.Housekeeping, Timer: c.Timer, Wait: c.Wait, Via: c.Via, Waiter: relay{c},
	}
	if c.Rewire != nil {
		next.Wire = c.Rewire(r.keys, next.To.Cluster)
	}
	commands := parseCommands(next.Wire, next.Skip+1)
	var keys [][]byte
	for _, parsed := range commands {
		keys = append(keys, parsed.keys...)
	}
	switch first := commands[0]; {
	case c.Aim != nil:
		next.To = c.Aim(r.keys)
	case len(keys) > 0:
		place, together := r.keys.Locate(keys)
		if !together {
			return r.adoptApart(c, commands)
		}
		next.To = r.keys.Target(place)
		if c.Wait > 0 && c.Wait < command.Forever {
			first.spec.SetWait(first.args, max(c.Wait-c.blocking.earlier, 0))
			next.Wire, next.Wait = resp.AppendCommand(nil, first.args...), first.spec.Wait(first.args)
		} else if first.spec.ScansKey() { // A cursor from the old placement means nothing here, so the scan starts again.
			first.args[2] = []byte("0")
			next.Wire = resp.AppendCommand(nil, first.args...)
		}
	}
	// The wire above was encoded for the home cluster, only to find its keys.
	if c.Rewire != nil && next.To.Cluster != r.keys.Home {
		next.Wire = c.Rewire(r.keys, next.To.Cluster)
	}
	next.Fragile = next.Fragile && (len(keys) > 1 || len(commands) > 1)
	if r.Redirected != nil {
		r.Redirected()
	}
	r.Send(next)
	return nil
}

// adoptApart is adopt for a command, or a transaction, whose keys are in several places.
func (r *Router) adoptApart(c *Call, commands []parsedCommand) (failed *refusal.Error) {
	if first := commands[0]; len(commands) == 1 {
		if failed = CheckSplit(first.spec, first.args); failed == nil {
			r.SendSplit(first.spec, first.args, nil, false, relay{c})
		}
		return failed
	}
	switch {
	case !r.policy.SplitTransactions:
		return CrossSlotTransaction()
	case c.Rewire != nil: // Only the first run of each script carries its source, and a SELECT holds for all that follow it.
		return relocating()
	}
	tx := r.Begin(r.Database)
	for _, queued := range commands[1 : len(commands)-1] {
		if len(queued.keys) == 0 {
			tx.AddKeyless(queued.wire, c.Writes)
		} else if place, together := r.keys.Locate(queued.keys); together {
			tx.Add(queued.wire, place, c.Writes)
		} else if failed = CheckSplit(queued.spec, queued.args); failed != nil {
			return failed
		} else {
			tx.AddSplit(queued.spec, queued.args)
		}
	}
	tx.Send(relay{c})
	return nil
}

type parsedCommand struct {
	spec       *command.Spec
	wire       []byte
	args, keys [][]byte
}

// parseCommands reads back count commands that the gateway has checked.
func parseCommands(wire []byte, count int) []parsedCommand {
	commands := make([]parsedCommand, count)
	for i, one := range resp.Elements(append(resp.AppendArray(nil, count), wire...)) {
		args := resp.Texts(one)
		spec, _ := command.Commands().Find(args)
		commands[i] = parsedCommand{spec, one, args, spec.RoutingKeys(args)}
	}
	return commands
}
