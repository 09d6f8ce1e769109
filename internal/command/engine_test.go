package command_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/enginefacts"
	"example.com/leasehold/internal/command/example"
)

func TestTheTableClassifiesEveryCommandOfTheEngine(t *testing.T) {
	client, err := devtest.PlainValkey(t).Client(0)
	devtest.Check(t, err)
	all, err := enginefacts.Read(t.Context(), client)
	devtest.Check(t, err)

	table := command.Commands()
	for _, facts := range all {
		switch spec := table.Named(facts.Name); {
		case spec == nil:
			t.Errorf("the table lacks %s: run go generate ./internal/command", facts.Name)
		case !reflect.DeepEqual(spec.Facts, facts):
			t.Errorf("the table has\n%+v\nbut the engine says\n%+v", spec.Facts, facts)
		case spec.Handling == command.Refused && spec.Note == "":
			t.Errorf("%s is neither served nor refused with a reason: add it to overrides.go", facts.Name)
		}
	}
	var own []string
	for _, spec := range table.All() {
		if spec.Own {
			own = append(own, spec.Name)
		}
	}
	if len(all)+len(own) != len(table.All()) {
		t.Errorf("the engine has %d commands, and the table %d beside %q", len(all), len(table.All())-len(own), own)
	}
}

func TestKeysAreThoseThatTheEngineFinds(t *testing.T) {
	engine := wire.Dial(t, devtest.PlainValkey(t).Addr)
	random := rand.New(rand.NewPCG(1, 1))
	compare := func(request []string) (hasKeys bool) {
		args := bytesOf(request...)
		spec, known := command.Commands().Find(args)
		if !known || !spec.Accepts(len(args)) {
			return false
		}
		var got []string
		for _, key := range spec.AppendKeys(nil, args) {
			got = append(got, string(key))
		}
		want := engine.Do(append([]string{"COMMAND", "GETKEYS"}, request...)...).Texts()
		if spec.Name == "pfmerge" && len(request) == 2 {
			want = request[1:] // which the engine writes, but does not report without a source
		}
		// Where a request is malformed, any node can say so.
		if !slices.Equal(got, want) && engine.Do(request...).Kind != '-' {
			t.Errorf("%q: got keys %q, want %q", request, got, want)
		}
		return len(want) > 0 && slices.Equal(got, want)
	}
	for _, spec := range command.Commands().All() {
		// The key of these is a channel.
		if !spec.Offered() || len(spec.KeySpecs) == 0 || strings.Contains(spec.Categories, "@pubsub") {
			continue
		}
		for _, request := range example.Seed("") {
			engine.Do(request...)
		}
		if !compare(example.Maker{Prefixes: []string{""}}.Request(spec.Name)) {
			t.Errorf("%s: the keys of its shortest form differ, or there are none", spec.Name)
		}
		for range 40 {
			request := example.Maker{Rand: random, Prefixes: []string{"", "", "other"}}.Request(spec.Name)
			compare(request)
			compare(example.Spoil(random, request, 1))
		}
	}
	// Keys, members and groups that read like options.
	for _, request := range []string{
		"SORT store STORE store", "SORT k BY store GET store", "SORT k STORE a STORE b", "SORT k LIMIT 0 1 STORE by",
		"GEORADIUS k 1 1 1 km STORE storedist",
		"GEORADIUSBYMEMBER k store 1 km STORE a", "XREAD STREAMS streams block 0 0",
	} {
		compare(strings.Fields(request))
	}
}

// COMMAND GETKEYS is wrong about these, so the engine's writes are the reference.
func TestTheDestinationOfARadiusQueryIsTheKeyThatIsWritten(t *testing.T) {
	engine := wire.Dial(t, devtest.PlainValkey(t).Addr)
	for _, request := range []string{
		"GEORADIUS k 1 1 1 km STORE a STORE b",
		"GEORADIUS k 1 1 1 km STOREDIST store ASC",
		"GEORADIUSBYMEMBER k store 1 km STOREDIST a STORE b",
	} {
		engine.Want("+OK", "FLUSHALL")
		engine.Want(":1", "GEOADD", "k", "1", "1", "store")
		engine.Want(":1", strings.Fields(request)...)
		engine.Want(":1", "DEL", "k")
		args := bytesOf(strings.Fields(request)...)
		spec, _ := command.Commands().Find(args)
		if got, want := spec.AppendKeys(nil, args), bytesOf("k", engine.Do("RANDOMKEY").Text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got keys %q, want %q", request, got, want)
		}
	}
}

func bytesOf(words ...string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}
