package migration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// object is the model of one key. The first letter of its name says which type it has.
type object struct {
	// items are a counter's digits, a list's or a stream's elements, a set's members
	// in order, or a hash's field=value in order. They are joined by spaces.
	items   string
	expires bool
}

// operation is commands on one key that run together.
type operation struct {
	name, key, arg string
	database       int
}

const incrementTwice = "redis.call('incr', KEYS[1]) return redis.call('incr', KEYS[1])"

func (o operation) commands() [][]string {
	return append([][]string{{"SELECT", strconv.Itoa(o.database)}}, o.inDatabase()...)
}

func (o operation) inDatabase() [][]string {
	one := func(name string, args ...string) [][]string {
		return [][]string{append([]string{name, o.key}, args...)}
	}
	switch o.name {
	case "MULTI":
		return [][]string{{"MULTI"}, {"INCR", o.key}, {"INCR", o.key}, {"EXEC"}}
	case "EVAL":
		return [][]string{{"EVAL", incrementTwice, "1", o.key}}
	case "RPUSH", "SADD":
		return one(o.name, o.arg)
	case "HSET":
		return one(o.name, strings.Split(o.arg, "=")...)
	case "XADD":
		return one(o.name, "*", "f", "v")
	case "EXPIRE":
		return one(o.name, "100000")
	case "READ":
		return map[byte][][]string{'c': one("GET"), 'l': one("LRANGE", "0", "-1"), 's': one("SMEMBERS"), 'h': one("HGETALL"), 'x': one("XRANGE", "-", "+")}[o.key[0]]
	}
	return one(o.name)
}

// result returns a reply in the model's terms.
func (o operation) result(reply wire.Value) string {
	items := reply.Texts()
	switch {
	case o.name == "MULTI":
		return items[1]
	case o.name == "TTL":
		return strconv.FormatBool(reply.Text[0] != '-')
	case o.name != "READ" || o.key[0] == 'c':
		return reply.Text
	case o.key[0] == 'x':
		for i, entry := range reply.Items {
			items[i] = entry.Items[0].Text
		}
	case o.key[0] == 'h':
		pairs := items
		items = nil
		for pair := range slices.Chunk(pairs, 2) {
			items = append(items, pair[0]+"="+pair[1])
		}
		fallthrough
	case o.key[0] == 's':
		slices.Sort(items)
	}
	return strings.Join(items, " ")
}

// apply returns the object after an operation, and whether that can have had a result.
func (o operation) apply(before object, result string) (after object, possible bool) {
	items, count := strings.Fields(before.items), func(b bool) string { return map[bool]string{true: "1", false: "0"}[b] }
	switch o.name {
	case "READ":
		return before, result == before.items
	case "TTL":
		return before, result == strconv.FormatBool(before.expires)
	case "DEL":
		return object{}, result == count(len(items) > 0)
	case "EXPIRE":
		return object{before.items, len(items) > 0}, result == count(len(items) > 0)
	case "INCR", "MULTI", "EVAL":
		n, _ := strconv.Atoi(before.items)
		if n++; o.name != "INCR" {
			n++
		}
		items, possible = []string{strconv.Itoa(n)}, result == strconv.Itoa(n)
	case "RPUSH":
		items, possible = append(items, o.arg), result == strconv.Itoa(len(items)+1)
	case "LPOP":
		if possible = result == ""; len(items) > 0 {
			items, possible = items[1:], result == items[0]
		}
	case "SADD", "HSET":
		field, _, _ := strings.Cut(o.arg, "=")
		rest := slices.DeleteFunc(slices.Clone(items), func(item string) bool { return item == field || strings.HasPrefix(item, field+"=") })
		items, possible = slices.Sorted(slices.Values(append(rest, o.arg))), result == count(len(rest) == len(items))
	case "SPOP":
		possible = slices.Contains(items, result) || result == "" && len(items) == 0
		items = slices.DeleteFunc(items, func(item string) bool { return item == result })
	case "XADD":
		order := func(id string) string {
			ms, serial, _ := strings.Cut(id, "-")
			return fmt.Sprintf("%020s%020s", ms, serial)
		}
		items, possible = append(items, result), len(items) == 0 || order(result) > order(items[len(items)-1])
	}
	return object{strings.Join(items, " "), before.expires && len(items) > 0}, possible
}

// history is what clients have done to some keys.
type history struct {
	*tenant
	keys      []string
	databases []int
	began     time.Time
	stops     []func()

	mu   sync.Mutex
	done []porcupine.Operation
}

// startClients has four clients of each gateway work on keys of every type, in database 0 and in any others that are given.
func (n *tenant) startClients(others ...int) *history {
	h := &history{tenant: n, databases: append(others, 0), began: time.Now()}
	choices := map[byte][]string{
		'c': words("INCR INCR INCR MULTI EVAL"), 'l': words("RPUSH RPUSH LPOP"), 's': words("SADD SADD SPOP"), 'h': words("HSET"), 'x': words("XADD"),
	}
	for kind := range choices {
		for i := range 8 {
			h.keys = append(h.keys, string(kind)+strconv.Itoa(i))
		}
	}
	for client := range 8 {
		c := n.signInWith(client%2, 2)
		h.stops = append(h.stops, repeat(n.t, func(i int) error {
			// Half of the clients pipeline, on different keys.
			batch := make([]operation, 1+client/4*3)
			for j, position := range rand.Perm(len(h.keys))[:len(batch)] {
				key := h.keys[position]
				names := choices[key[0]]
				if rand.N(8) == 0 {
					names = words("DEL EXPIRE EXPIRE TTL READ READ")
				}
				batch[j] = operation{names[rand.N(len(names))], key, strconv.Itoa(rand.N(20)), h.databases[rand.N(len(h.databases))]}
				if key[0] == 'h' {
					batch[j].arg += "=" + strconv.Itoa(i)
				}
			}
			n.pace(2 * time.Millisecond)
			return h.run(client, c, batch...)
		}))
	}
	return h
}

func (h *history) run(client int, c *wire.Conn, batch ...operation) error {
	var commands [][]string
	for _, o := range batch {
		commands = append(commands, o.commands()...)
	}
	called := time.Since(h.began).Nanoseconds()
	replies, err := succeed(c, commands...)
	returned := time.Since(h.began).Nanoseconds()
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, o := range batch {
		last := len(o.commands()) - 1
		h.done = append(h.done, porcupine.Operation{ClientId: client, Input: o, Output: o.result(replies[last]), Call: called, Return: returned})
		replies = replies[last+1:]
	}
	return nil
}

func (h *history) length() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.done)
}

// goOn returns once the clients have done some more.
func (h *history) goOn() {
	h.t.Helper()
	defer h.hurry()()
	wanted := h.length() + 500
	devtest.Eventually(h.t, func() error {
		if h.length() < wanted {
			return errors.New("the clients have stopped")
		}
		return nil
	})
}

// check stops the clients, adds a last reading of every key through c, and checks
// that one order of it all fits the model.
func (h *history) check(c *wire.Conn) {
	h.t.Helper()
	for _, stop := range h.stops {
		stop()
	}
	for _, database := range h.databases {
		for _, key := range h.keys {
			devtest.Check(h.t, h.run(0, c, operation{"READ", key, "", database}, operation{"TTL", key, "", database}))
			own := slices.DeleteFunc(slices.Clone(h.done), func(o porcupine.Operation) bool {
				return input(o.Input).key != key || input(o.Input).database != database
			})
			if result := porcupine.CheckOperationsTimeout(model(), own, time.Minute); result != porcupine.Ok {
				h.t.Errorf("the %d operations on %s of database %d are not linearizable: %s", len(own), key, database, result)
			}
		}
	}
	h.t.Logf("checked %d operations", len(h.done))
}

func input(value any) operation {
	o, _ := value.(operation)
	return o
}

func model() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return object{} },
		Step: func(state, in, out any) (bool, any) {
			before, _ := state.(object)
			result, _ := out.(string)
			after, possible := input(in).apply(before, result)
			return possible, after
		},
	}
}

func TestTheModelFindsALostWriteAndARevivedKey(t *testing.T) {
	for name, steps := range map[string][][2]string{
		"lost":    {{"INCR", "1"}, {"INCR", "2"}, {"READ", "1"}},
		"twice":   {{"INCR", "1"}, {"MULTI", "5"}},
		"revived": {{"INCR", "1"}, {"DEL", "1"}, {"READ", "1"}},
		"expiry":  {{"INCR", "1"}, {"EXPIRE", "1"}, {"TTL", "false"}},
	} {
		var done []porcupine.Operation
		for i, step := range steps {
			done = append(done, porcupine.Operation{Input: operation{name: step[0], key: "c"}, Output: step[1], Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if !porcupine.CheckOperations(model(), done[:len(done)-1]) || porcupine.CheckOperations(model(), done) {
			t.Errorf("%s: the fault is not found at its last step", name)
		}
	}
}
