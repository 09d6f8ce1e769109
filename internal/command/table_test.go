package command

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"
)

func words(request string) [][]byte { return bytes.Fields([]byte(request)) }

func TestEveryOverrideNamesACommand(t *testing.T) {
	for name := range overrides() {
		if Commands().Named(strings.TrimSuffix(name, "|*")) == nil {
			t.Errorf("the engine has no command %s", name)
		}
	}
}

func TestEveryTraitNamesCommands(t *testing.T) {
	traitsOf(func(names string) bool {
		for name := range strings.FieldsSeq(names) {
			if Commands().Named(strings.TrimSuffix(name, "|*")) == nil {
				t.Errorf("there is no command %s", name)
			}
		}
		return false
	})
}

// A new Valkey's command must not miss the traits of its family.
func TestFamiliesOfCommandsShareTheirTraits(t *testing.T) {
	for _, spec := range Commands().All() {
		storesResult := spec.Offered() && spec.Grows && strings.HasSuffix(spec.Name, "store") && !spec.Replaces
		if storesResult && !spec.StoresResult || strings.HasPrefix(spec.Name, "eval") != spec.Evaluates ||
			strings.HasSuffix(spec.Name, "subscribe") != spec.Subscribes {
			t.Errorf("%s lacks a trait that its name suggests: add it to traitsOf", spec.Name)
		}
	}
}

// A node would refuse the whole of an ACL that names a command that it lacks.
func TestTheGatewaysOwnCommandsNeverReachANode(t *testing.T) {
	for _, facts := range ownSpecs() {
		if spec := Commands().Named(facts.Name); !spec.Own || spec.Handling != Handled && spec.Handling != Container {
			t.Errorf("%s is not answered by the gateway", facts.Name)
		}
		for _, role := range []Role{ReadWrite, ReadOnly, Housekeeping, Gateway} {
			if slices.Contains(Grants(role, true), "+"+facts.Name) {
				t.Errorf("role %d is granted %s", role, facts.Name)
			}
		}
	}
}

func TestANewCommandWithoutKeysIsRefusedWithNoReason(t *testing.T) {
	if got := classify(Facts{Name: "novel"}, overrides(), "novel"); got != (rule{}) {
		t.Fatalf("got %+v", got)
	}
}

func TestFindIgnoresCaseAndNothingElse(t *testing.T) {
	for request, want := range map[string]struct {
		name  string
		known bool
	}{
		"gEt k":                              {"get", true},
		"CLIENT Id":                          {"client|id", true},
		"COMMAND":                            {"command", true},
		"client nothing":                     {"client", false},
		"client " + strings.Repeat("i", 100): {"client", false},
		"client|id":                          {},
		"get\x00":                            {},
		strings.Repeat("get", 100):           {},
	} {
		var name string
		spec, known := Commands().Find(words(request))
		if spec != nil {
			name = spec.Name
		}
		if name != want.name || known != want.known {
			t.Errorf("%q: got %q, %t; want %+v", request, name, known, want)
		}
	}
}

func TestWaitIsNeverShorterThanTheEngines(t *testing.T) {
	for request, want := range map[string]time.Duration{
		"BLPOP k 1.5":                          1500 * time.Millisecond,
		"BLPOP k 0":                            Forever,
		"BLPOP k 0x10":                         Forever,
		"BLPOP k 0.0000001":                    time.Millisecond,
		"BLMPOP 2 1 k LEFT":                    2 * time.Second,
		"XREAD STREAMS block 5":                0,
		"XREAD BLOCK 5 BLOCK 0 STREAMS k $":    Forever,
		"XREADGROUP GROUP block 5 STREAMS k >": 0,
	} {
		spec, _ := Commands().Find(words(request))
		if got := spec.Wait(words(request)); got != want {
			t.Errorf("%s: got %v, want %v", request, got, want)
		}
	}
}

// The engine holds SELECT and MOVE to a user's databases, which the isolation tests check.
func TestTenantsUsersAreGrantedNothingThatLeavesTheirDatabases(t *testing.T) {
	for _, role := range []Role{ReadWrite, ReadOnly, Housekeeping} {
		grants := Grants(role, true)
		for _, name := range strings.Fields("copy swapdb flushall flushdb info pubsub|channels script|show script|flush reset") {
			if slices.Contains(grants, "+"+name) {
				t.Errorf("role %d is granted %s", role, name)
			}
		}
	}
}
