package ledger

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/ledger/ledgertest"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// openFormatOne returns a ledger as gateways have left it on a node. The file must never be changed to suit the code.
func openFormatOne(t *testing.T, log *slog.Logger) (*Ledger, *devstack.Node) {
	home := ledgertest.Start(t)
	node := home.Node
	text, err := os.ReadFile("testdata/ledger-format-1.json")
	devtest.Check(t, err)
	var commands [][]string
	devtest.Check(t, json.Unmarshal(text, &commands))
	for _, command := range commands {
		devtest.Check(t, node.Do(t.Context(), command...).Error())
	}

	l := New(7, func() *route.Router {
		router := home.Router()
		router.Follow(&snapshot.Policy{TimeoutMS: 20_000})
		return router
	}, log)
	return l, node
}

func shaOf(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

// answered repeats a prompt call, which a busy machine can delay for too long.
func answered[T any](t *testing.T, call func() (T, bool)) (result T) {
	t.Helper()
	devtest.Eventually(t, func() error {
		var ok bool
		if result, ok = call(); !ok {
			return fmt.Errorf("the ledger gave no %T", result)
		}
		return nil
	})
	return result
}

func TestFormatOneOpensWithNothingLost(t *testing.T) {
	const loaded, evaluated, banned, another = "return 'loaded'", "return 'evaluated'", "while true do end", "return 1"
	l, _ := openFormatOne(t, slog.New(slog.DiscardHandler))
	same := func(what string, got, want any) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", what, got, want)
		}
	}
	if bans := answered(t, l.Bans); len(bans) != 1 || bans[shaOf(banned)] < time.Minute {
		t.Errorf("the bans are %v", bans)
	}
	for _, want := range []string{loaded, evaluated} {
		source, _ := l.Script(shaOf(want), 0)
		same("script", string(source), want)
	}
	l.PutScript(shaOf(another), []byte(another), true, ScriptLimits{Count: 10, Bytes: len(loaded + evaluated)})
	same("scripts once one has made room", string(l.HasScripts([]string{shaOf(loaded), shaOf(evaluated), shaOf(another)})), "*3\r\n:1\r\n:0\r\n:1\r\n")

	clients, _ := l.OtherClients("newer")
	same("clients", clients, [][]byte{[]byte(`[{"id":3,"name":"worker"}]`)})
	same("share", answered(t, func() (Share, bool) {
		return l.RequestShare("newer", ShareRequest{Rates: []RateRequest{{"ops", 900, 900}}, Quota: 100, Joining: 100, TTL: time.Minute})
	}), Share{Gateways: 2, Connections: 60, Rates: []float64{300}})

	credit := answered(t, func() (Credit, bool) { return l.RequestCredit("newer", CreditRequest{Asked: 9000, TTL: time.Minute}) })
	same("credit", credit, Credit{
		Granted: 5000, Gateways: 2, Measurement: []byte(`{"bytes":1000,"keys":10,"room":8000}`), Age: credit.Age,
		Election: &Election{OthersCredit: 3000, Notes: []byte(`{"spread":1}`), Candidates: []string{"big-list"}},
	})
}

func TestLaterFormatIsRefusedAndLeftAlone(t *testing.T) {
	const refusal = "the tenant's ledger is in format 2, and this gateway reads 1; upgrade it"
	var logged strings.Builder
	l, node := openFormatOne(t, slog.New(slog.NewTextHandler(&logged, nil)))
	share := func() (Share, bool) {
		return l.RequestShare("newer", ShareRequest{Quota: 100, Joining: 1, TTL: time.Minute})
	}
	devtest.Check(t, node.Do(t.Context(), "HSET", "lh:1:{t7}:format", "version", "2").Error())

	for range 2 {
		before := devtest.Calls(t, "hget", node)
		answered(t, func() (Share, bool) {
			got, granted := share()
			if granted {
				t.Fatalf("the ledger granted %+v", got)
			}
			return got, devtest.Calls(t, "hget", node) > before && logged.Len() > 0
		})
	}
	if strings.Count(logged.String(), refusal) != 1 {
		t.Errorf("the log has: %s", &logged)
	}
	if failed := l.DropScripts(); string(failed) != "-UNAVAILABLE "+refusal+"\r\n" {
		t.Errorf("flushing the scripts gave %q", failed)
	}
	if written, err := node.Do(t.Context(), "HEXISTS", "lh:1:{t7}:leases", "newer").AsBool(); written || err != nil {
		t.Errorf("a share was written (error %v)", err)
	}

	devtest.Check(t, node.Do(t.Context(), "DEL", "lh:1:{t7}:format").Error())
	answered(t, share)
	if _, found := l.Script(shaOf("return 'loaded'"), 0); !found {
		t.Error("the scripts are not found once the later format has been withdrawn")
	}
}
