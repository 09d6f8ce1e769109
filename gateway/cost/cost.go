// Package cost says which commands can keep a node busy, and predicts for how long.
// A prediction only has to decide whether a command may run and whether it runs
// alone: what a command is charged is measured.
//
// The arguments of a command can show that it is quick, which Of works out without a
// node. Otherwise the answer depends on what is stored, and Lua gives the code that
// works it out on the node, for the gateway and for tenants' scripts alike.
package cost

import (
	"math"
	"strings"
	"time"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

const (
	// Unbounded is the Most of a command whose arguments set it no bound.
	Unbounded = time.Duration(math.MaxInt64 / 4)
	// plainTime is the most that a command can take and not be worth measuring.
	plainTime = 20 * time.Microsecond
	// Any command can be slow through its arguments alone, if it has more than plainArgs.
	plainArgs = 64
	// PlainTransaction is the most ArgumentTime in a transaction that is not worth measuring.
	PlainTransaction = 32 * time.Microsecond
)

// Work is what a command's arguments say of its time on a node.
type Work struct {
	// Most is about the longest that it can take, and Least the shortest, whatever is stored.
	Least, Most time.Duration
	// Predictable is true if the node can predict it, with the code from the function Lua.
	Predictable bool
	// Uncapped is true if the size of its keys does not bound its time, so that one prediction says nothing about
	// the next.
	Uncapped bool
	// Searches is true if it may end at the first element or go through all of them. BySmallest is true if the
	// smallest of its keys bounds its time.
	Searches, BySmallest bool
	// Frees is true if it deletes data, and so is never refused for its size.
	Frees bool
	// Grows is true if it may make its first or its last key much larger at once.
	Grows bool
}

// Plain reports whether a command is always quick, whatever its keys hold and its
// arguments say. It is the only question that GET and SET ask of this package.
func Plain(spec *command.Spec, args [][]byte) bool {
	return bySpec()[spec.Index] == nil && len(args) <= plainArgs
}

// Of returns the work of a request whose arity is right, and whether it can be slow.
func Of(spec *command.Spec, args [][]byte) (w Work, canBeSlow bool) {
	r := bySpec()[spec.Index]
	w = OfArguments(ArgumentTime(spec, args))
	if r == nil {
		w.Frees = spec.Writes && !spec.Grows
		return w, len(args) > plainArgs
	}
	elements := int64(unlimited)
	if r.most != nil {
		elements = r.most(spec, args)
	}
	if elements == unlimited {
		w.Most = Unbounded
	} else {
		w.Most += time.Duration(min(float64(elements)*r.nanos, float64(Unbounded)))
	}
	if r.certain {
		w.Least = w.Most / 8
	}
	w.Predictable, w.Frees, w.Searches, w.BySmallest = r.visits != "", r.frees, r.searches, r.bySmallest
	w.Grows = spec.Grows && (w.Predictable || r.certain)
	w.Uncapped = r.uncapped != nil && r.uncapped(args)
	return w, w.Most > plainTime
}

// ArgumentTime returns about the least that a command takes to go through its own arguments.
func ArgumentTime(spec *command.Spec, args [][]byte) time.Duration {
	const perCommand = 300 * time.Nanosecond
	return perCommand + time.Duration(len(args)*arguments()[spec.Index].nanos)
}

// OfArguments returns the work of commands that only go through their arguments, given the sum of their
// ArgumentTime.
func OfArguments(least time.Duration) Work { return Work{Least: least, Most: 2 * least} }

// Adds returns about how many elements a command adds to its first key.
func Adds(spec *command.Spec, args [][]byte) int {
	if arguments()[spec.Index].adds {
		return len(args) - 2
	}
	return 0
}

// tooLong has the verbs of both Go's and Lua's formats: the command, the
// milliseconds predicted and allowed, and the remedy.
const tooLong = "%s is predicted to take %d ms, over the policy max_command_ms of %d, and would stall a node that others share; %s"

// Refusal returns the error for a command that is predicted to take longer than limit.
func Refusal(name string, predicted, limit time.Duration) *refusal.Error {
	subject := strings.ToUpper(strings.ReplaceAll(name, "|", " "))
	remedy := "send fewer arguments at a time"
	if r := bySpec()[command.Commands().Named(name).Index]; r != nil && r.remedy != "" {
		remedy = r.remedy
	}
	return tooSlow(subject, predicted, limit, remedy)
}

// TransactionRefusal is Refusal for commands that would take too long together.
func TransactionRefusal(predicted, limit time.Duration) *refusal.Error {
	return tooSlow("the transaction", predicted, limit, "split it")
}

func tooSlow(subject string, predicted, limit time.Duration, remedy string) *refusal.Error {
	return refusal.By(usage.WouldStall, refusal.Generic, tooLong, subject, (predicted + time.Millisecond - 1).Milliseconds(), limit.Milliseconds(), remedy)
}
