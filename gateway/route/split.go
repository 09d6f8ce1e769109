package route

import (
	"slices"
	"sync"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

// widePartLimit is the number of keys above which a split command has one part
// for each slot, not each place. That bounds the parts, at the price of more
// waiting while a slot moves.
const widePartLimit = 1024

// splitCommand is a command cut into parts that each go to one node.
type splitCommand struct {
	spec  *command.Spec
	parts []part
	// These hold what the parts refer to, and what it takes to make and merge them. They can be reused.
	wire      []byte
	positions []int
	places    []Place
	order     []uint64
	values    [][]byte
}

type part struct {
	place Place
	wire  []byte
	// positions are the indexes of the part's keys among the command's.
	positions []int
}

// split cuts a Split command whose arguments are whole groups of a key and its
// values. With bySlot, keys of one slot and cluster share a part. The arguments are not kept.
func (s *splitCommand) split(m *Map, spec *command.Spec, args [][]byte, bySlot bool) {
	step, count := spec.Step, (len(args)-1)/spec.Step
	s.spec, s.parts = spec, s.parts[:0]
	s.places, s.order, s.positions = resized(s.places, count), resized(s.order, count), resized(s.positions, count)
	for i := range count {
		place := m.Place(args[1+i*step])
		group := uint64(place.partition)
		if bySlot {
			group = uint64(m.Owners[place.partition])
		}
		s.places[i], s.order[i] = place, group<<48|uint64(place.slot)<<32|uint64(i)
	}
	slices.Sort(s.order)

	const framing = 16 // This is a guess at the bytes around an argument, which append corrects.
	size := count * (len(args[0]) + framing)
	for _, arg := range args {
		size += len(arg) + framing
	}
	s.wire = slices.Grow(s.wire[:0], size)
	for from, to := 0, 0; from < count; from = to {
		for to < count && s.order[to]>>32 == s.order[from]>>32 {
			to++
		}
		start := len(s.wire)
		s.wire = resp.AppendBulk(resp.AppendArray(s.wire, 1+(to-from)*step), args[0])
		for i := from; i < to; i++ {
			s.positions[i] = int(uint32(s.order[i]))
			s.wire = resp.AppendBulks(s.wire, args[1+s.positions[i]*step:][:step]...)
		}
		s.parts = append(s.parts, part{s.places[s.positions[from]], slices.Clip(s.wire[start:]), s.positions[from:to]})
	}
}

// CheckSplit returns nil where a command whose keys are apart can be split, and
// otherwise its error.
func CheckSplit(spec *command.Spec, args [][]byte) *refusal.Error {
	switch {
	case spec.Handling != command.Split:
		return CrossSlot()
	case (len(args)-1)%spec.Step != 0:
		return refusal.Malformed(resp.WrongArityFormat, spec.Name)
	}
	return nil
}

// splitRequest is a splitCommand that is under way. It is reused, so that an MGET allocates nothing.
type splitRequest struct {
	splitCommand
	fanOut
	policy snapshot.PartialReads
	waiter Waiter
	reply  []byte
}

var splitRequests sync.Pool

// SendSplit starts a Split command whose keys are in several places. Its
// arguments must be whole groups of a key and its values, and are not kept. observe may be nil.
func (r *Router) SendSplit(spec *command.Spec, args [][]byte, observe Observe, stale bool, outcome Waiter) {
	s, reused := splitRequests.Get().(*splitRequest)
	if !reused {
		s = new(splitRequest)
		s.fanOut.merge, s.outcome = s.mergeReplies, s
	}
	s.split(r.keys, spec, args, len(args) > widePartLimit)
	s.router, s.policy, s.waiter, s.calls = r, r.policy.PartialReads, outcome, resized(s.calls, len(s.parts))
	for i, p := range s.parts {
		c := &s.calls[i]
		c.Wire, c.To, c.Writes, c.ReplicaOK, c.Fragile = p.wire, r.keys.Target(p.place), spec.Writes, stale, len(p.positions) > 1
		if observe != nil {
			r.Track(c, p.observer(spec, args, observe))
		}
	}
	r.start(&s.fanOut)
}

func (p *part) observer(spec *command.Spec, args [][]byte, observe Observe) Observer {
	keys := make([][]byte, len(p.positions))
	for i, position := range p.positions {
		keys[i] = args[1+position*spec.Step]
	}
	if spec.Writes {
		return observe(nil, keys)
	}
	return observe(keys, nil)
}

// Answer passes on the merged reply, and keeps the buffers for another command unless they are large.
func (s *splitRequest) Answer(reply []byte) {
	s.waiter.Answer(reply)
	if max(cap(s.wire), cap(s.reply)) <= resp.LargeBytes {
		clear(s.replies)
		clear(s.values)
		s.router, s.waiter, s.copies = nil, nil, s.copies[:0]
		splitRequests.Put(s)
	}
}

func (s *splitRequest) mergeReplies(replies [][]byte) []byte {
	if failure, all := worstError(replies); failure != nil && !all {
		s.calls[0].trouble.NotePart(failure)
		if s.router.Partial != nil {
			s.router.Partial(s.spec.Writes)
		}
	}
	s.reply = s.splitCommand.merge(s.reply[:0], replies, s.router.Version, s.policy)
	return s.reply
}

// merge appends one reply for the parts'. A count or an OK is given only where
// every part succeeded.
func (s *splitCommand) merge(dst []byte, replies [][]byte, version resp.Version, policy snapshot.PartialReads) []byte {
	failure, all := worstError(replies)
	switch {
	case failure == nil:
	case s.spec.Writes && !all:
		return append(dst, resp.Errorf("TIMEOUT %s ran for some of its keys only; another part got: %s", s.spec.Name, resp.Text(failure))...)
	case all, s.spec.Merge != command.MergeValues, policy == snapshot.PartialFail:
		return append(dst, failure...)
	}
	switch s.spec.Merge {
	case command.MergeSum:
		return append(dst, Sum(replies)...)
	case command.MergeValues:
		return s.mergeValues(dst, replies, version, policy)
	default:
		return append(dst, resp.OK()...)
	}
}

func (s *splitCommand) mergeValues(dst []byte, replies [][]byte, version resp.Version, policy snapshot.PartialReads) []byte {
	s.values = resized(s.values, len(s.positions))
	for i, reply := range replies {
		elements := resp.Walk(reply)
		for _, position := range s.parts[i].positions {
			value := elements.Next()
			switch {
			case value != nil:
			case policy == snapshot.PartialError:
				value = reply
			default:
				value = version.AppendNull(nil)
			}
			s.values[position] = value
		}
	}
	return resp.AppendElements(dst, s.values)
}

// worstError returns an error among the replies, or nil, and whether all are
// errors. It prefers one whose command may have run, which is the truth about
// the whole.
func worstError(replies [][]byte) (failure []byte, all bool) {
	all = true
	for _, reply := range replies {
		if !resp.IsError(reply) {
			all = false
		} else if failure == nil || string(resp.ErrorCode(reply)) == "TIMEOUT" {
			failure = reply
		}
	}
	return failure, all
}

// FirstError returns an error among the replies, or nil.
func FirstError(replies [][]byte) []byte {
	failure, _ := worstError(replies)
	return failure
}

// Sum adds up integer replies. If one is an error, it returns that.
func Sum(replies [][]byte) []byte {
	var total int64
	for _, reply := range replies {
		n, ok := resp.Integer(reply)
		if !ok {
			return reply
		}
		total += n
	}
	return resp.AppendInt(nil, total)
}
