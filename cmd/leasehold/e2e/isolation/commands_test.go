package isolation

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/example"
)

// randomForms is how many forms of a served command run beside its shortest.
const randomForms = 3

// visit is a tenant running commands beside a neighbour.
type visit struct {
	*tenant
	neighbour *neighbour
	client    *wire.Conn
	rand      *rand.Rand
}

func newVisit(t *testing.T, ours *tenant) *visit {
	t.Helper()
	return &visit{tenant: ours, neighbour: newNeighbour(t, ours), client: ours.connect(t), rand: rand.New(rand.NewPCG(1, uint64(ours.protocol)))}
}

// run sends requests on a connection of their own, and returns all that comes
// back, none of which may show the neighbour.
func (v *visit) run(t *testing.T, requests ...[]string) (replies []wire.Value) {
	t.Helper()
	c := v.connect(t)
	c.SendRaw(encode(requests...) + wire.Encode("QUIT"))
	for {
		reply, err := c.TryRead()
		if len(replies) > 0 && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
			return replies
		} else if err != nil {
			t.Fatalf("%q: after %s: %v", requests, replies, err)
		}
		if v.neighbour.showsIn(reply) {
			t.Errorf("%q shows the neighbour: %.1000s", requests, reply)
		}
		replies = append(replies, reply)
	}
}

// everywhere returns a request alone, in a script and in a transaction.
func (v *visit) everywhere(request []string) [][]string {
	return [][]string{request, inLua(v.neighbour.prefix, request), {"MULTI"}, request, {"EXEC"}}
}

func (v *visit) seed(t *testing.T) {
	t.Helper()
	prefix := v.neighbour.prefix
	const emptyEach = "for i = 0, 2 do redis.call('select', i) for _, key in ipairs(redis.call('keys', '*')) do redis.call('del', key) end end"
	empty := []string{"EVAL", emptyEach, "1", prefix}
	succeed(t, v.client, append([][]string{empty}, example.Seed(prefix)...)...)
}

// runServed checks that the shortest form succeeds, since an error shows little.
func (v *visit) runServed(t *testing.T, spec *command.Spec) {
	maker := v.maker(v.neighbour.prefix)
	shortest := maker.Request(spec.Name)
	before := map[string][][]string{
		"exec": {{"MULTI"}}, "discard": {{"MULTI"}}, "client|caching": {{"HELLO", "3"}, {"CLIENT", "TRACKING", "ON", "OPTIN"}},
	}[spec.Name]
	v.seed(t)
	if reply := v.run(t, append(before, shortest)...)[len(before)]; reply.Kind == '-' {
		t.Errorf("%q: %s", shortest, reply)
	}

	if spec.Writes {
		v.seed(t)
	}
	reply := v.run(t, inLua(v.neighbour.prefix, shortest))[0]
	if reply.Kind == '-' && spec.Handling != command.Handled && len(spec.KeySpecs) > 0 {
		t.Errorf("%q in a script: %s", shortest, reply)
	}

	maker.Rand = v.rand
	var others [][]string
	for range randomForms {
		others = append(others, v.everywhere(maker.Request(spec.Name))...)
	}
	v.run(t, others...)
}

func (v *visit) runRefused(t *testing.T, spec *command.Spec) {
	request := strings.Split(spec.Name, "|")
	for spec.Handling == command.Refused && !spec.Accepts(len(request)) {
		request = append(request, v.neighbour.prefix+"stringa")
	}
	replies := v.run(t, v.everywhere(request)...)
	if replies[0].Kind != '-' || replies[1].Kind != '-' || replies[4].Kind != '-' {
		t.Errorf("%q is not refused alone, in a script and in a transaction: %s", request, replies)
	}
}

func TestNoCommandShowsOrChangesANeighbour(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		v := newVisit(t, ours)
		for _, spec := range command.Commands().All() {
			t.Run(spec.Name, func(t *testing.T) {
				if spec.Handling == command.Refused || spec.Handling == command.Container {
					v.runRefused(t, spec)
				} else {
					v.runServed(t, spec)
				}
			})
		}
		v.neighbour.wantUndisturbed(t)
	})
}

func TestNamingANeighboursDatabaseScriptClientOrChannelReachesNothing(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		v := newVisit(t, ours)
		n := v.neighbour
		names := strings.NewReplacer(
			"@", n.prefix, "%ours", strconv.Itoa(v.Holder(t, n.prefix).Number), "%theirs", strconv.Itoa(n.Holder(t, n.prefix).Number),
			"%sha", n.scripts[0], "%id", n.tracker.Want(":...", "CLIENT", "ID").Text, "%channels", n.ID.ChannelPrefix(),
		)
		v.seed(t)
		for _, line := range []string{
			"SWAPDB %ours %theirs", "EVALSHA %sha 0", "EVALSHA_RO %sha 1 @stringa", "SCRIPT SHOW %sha",
			"CLIENT KILL ID %id", "CLIENT UNBLOCK %id", "CLIENT TRACKING ON REDIRECT %id",
		} {
			request := strings.Fields(names.Replace(line))
			if replies := v.run(t, v.everywhere(request)...); replies[0].Kind != '-' || replies[1].Kind != '-' {
				t.Errorf("%q: %s", request, replies)
			}
		}
		// The engine's number for a neighbour's database is at most one of the tenant's own.
		for _, theirs := range n.Placement.Databases[0].Numbers() {
			for _, line := range []string{"MOVE @hlla %", "COPY @stringa @stringa DB % REPLACE", "SELECT %"} {
				request := strings.Fields(names.Replace(strings.ReplaceAll(line, "%", strconv.Itoa(theirs))))
				v.run(t, append(v.everywhere(request), []string{"KEYS", "*"})...)
			}
			v.run(t, []string{"EVAL", "redis.call('select', ARGV[1]) return redis.call('get', KEYS[1])", "1", n.prefix + "stringa", strconv.Itoa(theirs)})
		}
		for _, line := range []string{
			"CLIENT LIST ID %id", "PUBLISH %channelsc:a x", "SPUBLISH %channelss:a x", "PUBSUB CHANNELS %channels*", "INFO everything",
			"SORT @lista BY nosort GET @new* GET @*", "PUBLISH __keyevent@%theirs__:del x", "PUBLISH __redis__:invalidate x", "SLOWLOG GET -1",
		} {
			request := strings.Fields(names.Replace(line))
			if reply := v.run(t, v.everywhere(request)...)[0]; reply.Kind == '-' {
				t.Errorf("%q: %s", request, reply)
			}
		}
		n.wantUndisturbed(t)
	})
}

// A count or a message can show a neighbour without holding its marker.
func TestAnEmptyTenantCountsAndHearsNothingOfANeighbour(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		n, c := newNeighbour(t, ours), ours.connect(t)
		for _, check := range [][2]string{
			{"DBSIZE", ":0"}, {"KEYS *", "*[]"}, {"RANDOMKEY", "nil"}, {"EXISTS " + n.prefix + "stringa", ":0"},
			{"PUBLISH a x", ":0"}, {"SPUBLISH a x", ":0"},
		} {
			c.Want(check[1], strings.Fields(check[0])...)
			c.Want(check[1], inLua(n.prefix, strings.Fields(check[0]))...)
		}
		c.Want("*[:0 :0]", "SCRIPT", "EXISTS", n.scripts[0], n.scripts[1])
		c.Want(":0", "PUBSUB", "NUMPAT")
		for _, kind := range []string{"", "SHARD"} {
			c.Want("*[]", "PUBSUB", kind+"CHANNELS")
			c.Want(`*["a" :0]`, "PUBSUB", kind+"NUMSUB", "a")
		}
		n.wantUndisturbed(t)

		listener := ours.connect(t)
		// What our own scripts published above can still be on its way between nodes.
		hear := func() []string {
			heard := listener.Next().Texts()
			for slices.Contains(heard, "x") {
				heard = listener.Next().Texts()
			}
			return heard
		}
		for _, request := range [][]string{{"subscribe", "a"}, {"ssubscribe", "a"}, {"psubscribe", "*"}, {"subscribe", n.ID.ChannelPrefix() + "c:a"}} {
			listener.Send(request...)
			if heard := hear(); len(heard) != 3 || !slices.Equal(heard[:2], request) {
				t.Fatalf("%q: heard %q", request, heard)
			}
		}
		for _, theirs := range [][]string{{"PUBLISH", "a", n.marker}, {"SPUBLISH", "a", n.marker}} {
			succeed(t, n.client, theirs, inLua(n.prefix, theirs))
		}
		broadcast := wire.SignIn(t, ours.stack.Gateways[0].Addr, ours.credential, 3)
		broadcast.Want("+OK", "CLIENT", "TRACKING", "ON", "BCAST")
		succeed(t, n.client, []string{"MOVE", n.prefix + "seta", "1"}, []string{"DEL", n.prefix + "stringa"}, []string{"FLUSHALL"})
		c.Want("+OK", "SET", n.prefix+"own", "v")
		broadcast.Want(`>["invalidate" *["` + n.prefix + `own"]]`)
		for _, want := range [][]string{{"__keyspace@0__:" + n.prefix + "own", "set"}, {"__keyevent@0__:set", n.prefix + "own"}} {
			if heard := hear(); !slices.Equal(heard[2:], want) {
				t.Errorf("heard %q", heard)
			}
		}
		for _, own := range [][]string{{"PUBLISH", "last", "own"}, inLua(n.prefix, []string{"PUBLISH", "last", "own"})} {
			succeed(t, c, own)
			if heard := hear(); !slices.Equal(heard, []string{"pmessage", "*", "last", "own"}) {
				t.Errorf("heard %q", heard)
			}
		}
	})
}

// Otherwise the tests above could pass by looking for the wrong thing.
func TestANeighbourSeesItsOwnMarkers(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		n := newNeighbour(t, ours)
		for _, line := range []string{
			"KEYS *", "DUMP @stringa", "HGETALL @hasha", "PUBSUB CHANNELS", "PUBSUB SHARDCHANNELS", "CLIENT LIST", "INFO", "SCRIPT SHOW " + n.scripts[0],
		} {
			if reply := n.client.Do(strings.Fields(strings.ReplaceAll(line, "@", n.prefix))...); !n.showsIn(reply) {
				t.Errorf("%s: %s", line, reply)
			}
		}
	})
}
