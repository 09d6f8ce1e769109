package differential

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
)

// specOf returns the command that a request names, or nil.
func specOf(request []string) *command.Spec {
	if spec, known := command.Commands().Find(bytesOf(request)); known {
		return spec
	}
	return nil
}

func bytesOf(request []string) [][]byte {
	args := make([][]byte, len(request))
	for i, word := range request {
		args[i] = []byte(word)
	}
	return args
}

// judge compares one connection's replies. They must be equal, but for what two
// plain servers would not agree on either.
type judge struct {
	queued [][]string
	// copied says that COPY has run, which chooses the copy's encoding afresh.
	copied bool
}

func (j *judge) agree(request []string, got, want wire.Value) bool {
	spec := specOf(request)
	switch {
	case want.String() == "+QUEUED":
		j.queued = append(j.queued, request)
	case spec == nil:
	case spec.Name == "multi" && want.Kind != '-':
		j.queued = nil
	case spec.Name == "exec" && len(want.Items) > 0:
		same := got.Kind == want.Kind && len(got.Items) == len(want.Items)
		for i := 0; same && i < len(want.Items); i++ {
			same = j.agree(j.queued[i], got.Items[i], want.Items[i])
		}
		return same
	case want.Kind == '-' || got.Kind == '-':
	case spec.Name == "eval" && slices.Contains(relays(), request[1]):
		keys, _ := strconv.Atoi(request[2])
		return j.agree(request[3+keys:], got, want)
	default:
		j.copied = j.copied || spec.Name == "copy"
		if slack := clockSlack(spec.Name); slack > 0 {
			return near(got, want, slack)
		}
		got, want = j.normal(spec.Name, request, got), j.normal(spec.Name, request, want)
	}
	return reflect.DeepEqual(got, want)
}

// clockSlack returns, for a command that answers with times, a minute in its unit.
func clockSlack(name string) int64 {
	switch name {
	case "ttl", "expiretime", "httl", "hexpiretime", "object|idletime":
		return 60
	case "pttl", "pexpiretime", "hpttl", "hpexpiretime":
		return 60_000
	}
	return 0
}

// near compares times. A negative one is a code, and must be equal.
func near(got, want wire.Value, slack int64) bool {
	a, errA := strconv.ParseInt(got.Text, 10, 64)
	b, errB := strconv.ParseInt(want.Text, 10, 64)
	sameText := got.Text == want.Text || errA == nil && errB == nil && min(a, b) >= 0 && max(a-b, b-a) <= slack
	return sameText && got.Kind == want.Kind && got.Null == want.Null &&
		slices.EqualFunc(got.Items, want.Items, func(x, y wire.Value) bool { return near(x, y, slack) })
}

// normal returns a reply with its unordered parts sorted, and its random and
// time-dependent parts blank.
func (j *judge) normal(name string, request []string, v wire.Value) wire.Value {
	has := func(option string) bool {
		return slices.ContainsFunc(request[1:], func(word string) bool { return strings.EqualFold(word, option) })
	}
	switch name {
	case "keys", "smembers", "sunion", "sinter", "sdiff", "spop", "srandmember", "hkeys", "hvals",
		"pubsub|channels", "pubsub|shardchannels", "command|list":
		return sorted(v, false)
	case "hgetall":
		return sorted(v, true)
	case "hrandfield", "zrandmember":
		return sorted(v, len(request) == 4 && len(v.Items) > 0 && v.Items[0].Items == nil)
	case "scan", "sscan", "hscan", "zscan":
		if len(v.Items) == 2 {
			v.Items = []wire.Value{v.Items[0], sorted(v.Items[1], name == "zscan" || name == "hscan" && !has("novalues"))}
		}
	case "randomkey", "time", "client|id", "memory|usage":
		return blank(v)
	case "object|encoding", "object|refcount":
		if j.copied {
			return blank(v)
		}
	case "dump":
		if !strings.HasPrefix(v.Text, "\x00") { // only a string has one order and no times
			return blank(v)
		}
	case "hello":
		return anonymous(v)
	case "xinfo|consumers":
		return mapItems(v, func(_ int, consumer wire.Value) wire.Value { return blankFields(consumer, "idle", "inactive") })
	case "xpending":
		if len(request) > 3 {
			return mapItems(v, func(_ int, entry wire.Value) wire.Value {
				entry.Items = slices.Concat(entry.Items[:2], []wire.Value{blank(entry.Items[2])}, entry.Items[3:])
				return entry
			})
		}
	}
	return v
}

func sorted(v wire.Value, pairs bool) wire.Value {
	width := 1
	if pairs {
		width = 2
	}
	groups := slices.Collect(slices.Chunk(v.Items, width))
	slices.SortFunc(groups, func(a, b []wire.Value) int { return strings.Compare(a[0].String(), b[0].String()) })
	v.Items = slices.Concat(groups...)
	return v
}

func mapItems(v wire.Value, change func(int, wire.Value) wire.Value) wire.Value {
	v.Items = slices.Clone(v.Items)
	for i, item := range v.Items {
		v.Items[i] = change(i, item)
	}
	return v
}

// blank keeps only a reply's shape.
func blank(v wire.Value) wire.Value {
	v.Text = ""
	return mapItems(v, func(_ int, item wire.Value) wire.Value { return blank(item) })
}

func blankFields(v wire.Value, names ...string) wire.Value {
	return mapItems(v, func(i int, item wire.Value) wire.Value {
		if i%2 == 1 && slices.Contains(names, v.Items[i-1].Text) {
			return blank(item)
		}
		return item
	})
}

// anonymous returns a reply less whatever a HELLO in it says about the server
// and the connection's ID.
func anonymous(v wire.Value) wire.Value {
	if len(v.Items) != 14 || v.Items[0].Text != "server" {
		return mapItems(v, func(_ int, item wire.Value) wire.Value { return anonymous(item) })
	}
	v = blankFields(v, "id", "server", "version")
	v.Items[13].Items = nil // modules
	return v
}
