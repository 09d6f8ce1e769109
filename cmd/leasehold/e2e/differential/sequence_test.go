package differential

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/example"
)

func TestRandomSequencesGetValkeysRepliesAndEvents(t *testing.T) {
	inBothModesAndProtocols(t, func(t *testing.T, p *pair, protocol int) {
		p.notify(t)
		sequences, requests := 0, 0
		rapid.Check(t, func(t *rapid.T) {
			// rapid favours small numbers, which would leave most commands out. So it
			// draws a seed for each step, and shrinks by dropping steps.
			salt := rapid.Uint64().Draw(t, "salt")
			seeds := rapid.SliceOfN(rapid.Uint64(), 1, 40).Draw(t, "steps")
			c, listener := p.connect(t, protocol), p.listen(t, protocol)
			c.seed(p.prefixes...)
			c.same(slices.Concat([][]string{{"SELECT", "1"}}, example.Seed(p.prefixes[0]), [][]string{{"SELECT", "0"}})...)
			for _, seed := range seeds {
				g := generator{p, rand.New(rand.NewPCG(salt+uint64(protocol), seed))}
				if step := g.step(); g.chance(2) {
					c.same(step...)
				} else {
					for _, request := range step {
						c.same(request)
					}
				}
			}
			sequences, requests = sequences+1, requests+len(c.sent)
			c.sameKeyspace()
			c.sameEvents(listener, p.prefixes)
		})
		t.Logf("%d sequences, %d requests", sequences, requests)
	})
}

// relays are scripts that run their arguments as a command.
func relays() []string {
	return []string{"return redis.call(unpack(ARGV))", "\nreturn server.pcall(unpack(ARGV))"}
}

// generator makes steps: requests that each get one reply, and that leave no
// transaction or watch open.
type generator struct {
	*pair
	rand *rand.Rand
}

func (g generator) chance(oneIn int) bool { return g.rand.IntN(oneIn) == 0 }

func choose[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (g generator) step() (requests [][]string) {
	if g.chance(3) {
		return g.transaction()
	}
	for range 1 + g.rand.IntN(12) {
		spec := g.command()
		prefixes := g.atomic()
		if spec.Handling == command.Split {
			prefixes = g.prefixes
		}
		requests = append(requests, g.request(spec, prefixes))
	}
	return requests
}

// atomic returns the prefixes of keys that can be used together.
func (g generator) atomic() []string {
	if g.sharded() {
		return []string{choose(g.rand, g.prefixes...)}
	}
	return g.prefixes
}

func (g generator) transaction() (requests [][]string) {
	prefixes := g.atomic()
	add := func(name string) { requests = append(requests, g.wellFormed(name, prefixes)) }
	if g.chance(3) {
		add("watch")
		if g.chance(2) {
			requests = append(requests, []string{"SET", requests[0][1], "changed"})
		}
		if g.chance(4) {
			add("unwatch")
		}
	}
	add("multi")
	for range g.rand.IntN(8) {
		switch spec := g.command(); {
		case g.chance(40):
			add(choose(g.rand, "multi", "watch", "client|reply"))
		case g.chance(40):
			requests = append(requests, choose(g.rand, []string{"NOTHING", "at", "all"}, []string{"OBJECT", "nothing"}))
		case g.sharded() && slices.Contains([]string{"dbsize", "randomkey", "scan", "keys", "flushdb", "flushall"}, spec.Name):
			// These span every hash tag.
		default:
			requests = append(requests, g.request(spec, prefixes))
		}
	}
	if g.chance(20) {
		return append(requests, []string{"EXEC", "now"}, []string{"DISCARD"})
	}
	add(choose(g.rand, "exec", "exec", "exec", "exec", "discard"))
	if g.chance(10) {
		add(choose(g.rand, "exec", "discard"))
	}
	return requests
}

// command picks one that leaves the connection as it is. Half of the time it is
// one that the gateway does more with than forward.
func (g generator) command() *command.Spec {
	handled := g.chance(2)
	for {
		spec := choose(g.rand, command.Commands().All()...)
		switch {
		case !served(spec), describesCluster(spec), ownTests()[spec.Name] != nil, changesConnection(spec.Name):
		case handled && spec.Handling == command.Forwarded:
		case spec.Handling == command.Blocking && !g.chance(4): // a node looks at timeouts only every 100 ms
		case strings.HasPrefix(spec.Name, "flush") && !g.chance(5): // little happens without keys
		default:
			return spec
		}
	}
}

func changesConnection(name string) bool {
	return strings.HasSuffix(name, "subscribe") ||
		slices.Contains([]string{"multi", "exec", "discard", "watch", "auth", "hello", "reset", "quit", "client|reply"}, name)
}

func (g generator) wellFormed(name string, prefixes []string) []string {
	maker := g.maker(prefixes...)
	maker.Rand = g.rand
	request := maker.Request(name)
	for i := range 1 + strings.Count(name, "|") {
		request[i] = g.anyCase(request[i])
	}
	return request
}

func (g generator) anyCase(word string) string {
	return strings.Map(func(c rune) rune {
		if c >= 'A' && c <= 'Z' && g.chance(2) {
			return c + 'a' - 'A'
		}
		return c
	}, word)
}

func (g generator) request(spec *command.Spec, prefixes []string) []string {
	request := g.wellFormed(spec.Name, prefixes)
	if g.chance(5) {
		if spoiled := example.Spoil(g.rand, request, 1+strings.Count(spec.Name, "|")); g.comparable(spec, spoiled, prefixes) {
			request = spoiled
		}
	}
	if !strings.Contains(spec.Name, "|") && !spec.Scripting() && g.chance(2) {
		for i, word := range request[1:] {
			if word == strings.ToUpper(word) && strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "" {
				request[1+i] = g.anyCase(word)
			}
		}
	}
	if len(spec.KeySpecs) > 0 && spec.Handling != command.Handled && g.chance(5) && (len(prefixes) == 1 && spec.Accepts(len(request)) || !g.sharded()) {
		keys := keysOf(spec, request)
		if len(keys) == 0 {
			keys = []string{prefixes[0]}
		}
		return slices.Concat([]string{"EVAL", choose(g.rand, relays()...), strconv.Itoa(len(keys))}, keys, request)
	}
	return request
}

func keysOf(spec *command.Spec, request []string) (keys []string) {
	if spec.Accepts(len(request)) {
		for _, key := range spec.AppendKeys(nil, bytesOf(request)) {
			keys = append(keys, string(key))
		}
	}
	return keys
}

// comparable reports whether a spoiled request still has one right answer.
func (g generator) comparable(spec *command.Spec, request, prefixes []string) bool {
	keys := keysOf(spec, request)
	switch spec.Name {
	case "sort", "sort_ro": // patterns need the hash tag too
		_, patterns := command.SortOptions(bytesOf(request))
		for _, pattern := range patterns {
			if word := string(pattern); word != "#" && word != "nosort" {
				keys = append(keys, word)
			}
		}
	case "spop", "srandmember", "hrandfield", "zrandmember": // a random few
		if len(request) == 2 || len(request) > 2 && request[2] == "-1" {
			return false
		}
	case "scan": // a page of another size
		if len(request) < 4 || request[1] == "-1" {
			return false
		}
	case "command|docs", "command|info": // refused commands too
		return len(request) > 2
	}
	return !g.sharded() || !slices.ContainsFunc(keys, func(key string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
}
