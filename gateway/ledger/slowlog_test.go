package ledger

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestASlowCommandThatIsSentAgainIsLoggedOnce(t *testing.T) {
	l, _ := openFormatOne(t, slog.New(slog.DiscardHandler))
	add := func(writer string, before int64, want string, entries ...string) {
		t.Helper()
		added := l.AddSlow(SlowBatch{Writer: writer, Before: before, Entries: entries})
		log, read := l.SlowLog(SlowLogLength, 0)
		if got := fmt.Sprintf("%s", log.Entries); !added || !read || got != want || log.Length != int64(len(log.Entries)) {
			t.Fatalf("after %q from %s the log is %+v (added: %t, read: %t), want %s", entries, writer, log, added, read, want)
		}
	}
	add("one", 0, "[a]", "a")
	add("one", 0, "[a]", "a")
	add("one", 0, "[c b a]", "a", "b", "c")
	add("one", 0, "[c b a]", "a", "b") // An earlier call arrives late.
	add("one", 1, "[c b a]", "b", "c")
	add("two", 0, "[x c b a]", "x")
	add("one", 200, "[d x c b a]", "d") // The writer had to drop some.
	if !l.ResetSlow(0) {
		t.Fatal("the log was not reset")
	}
	add("one", 200, "[e]", "d", "e")
}

func TestTheSlowLogWaitsForANodeThatIsBusy(t *testing.T) {
	l, node := openFormatOne(t, slog.New(slog.DiscardHandler))
	// This is longer than a call for a quota waits, and far within the tenant's deadline.
	const busy = 600 * time.Millisecond
	for name, call := range map[string]func() bool{
		"add":   func() bool { return l.AddSlow(SlowBatch{Entries: []string{"entry"}}) },
		"reset": func() bool { return l.ResetSlow(0) },
		"read": func() bool {
			_, read := l.SlowLog(1, 0)
			return read
		},
	} {
		devtest.Check(t, node.Do(t.Context(), "CLIENT", "PAUSE", millis(busy)).Error())
		if !call() {
			t.Errorf("%s gave up", name)
		}
	}
}
