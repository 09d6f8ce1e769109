package logging

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOutageOfManyTenantsIsAFewLinesThatCountTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(Limit(slog.NewTextHandler(&out, nil)))
		for tenant := range 1000 {
			log.With("tenant", tenant).Warn("cannot meter")
		}
		log.Warn("something rare")
		if text := out.String(); strings.Count(text, "cannot meter") != 5 || !strings.Contains(text, "something rare") {
			t.Fatalf("the log is:\n%s", text)
		}
		out.Reset()
		for range 2 {
			time.Sleep(10 * time.Second)
			log.Warn("cannot meter")
		}
		if text := out.String(); strings.Count(text, "\n") != 2 || strings.Count(text, "suppressed=") != 1 || !strings.Contains(text, "suppressed=995\n") {
			t.Errorf("later, the log is:\n%s", text)
		}
	})
}

func TestMessagesThatAllDifferAreLimitedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(Limit(slog.NewTextHandler(&out, nil)))
		for i := range 10 * maxMessages {
			log.Warn(fmt.Sprint("handshake error from port ", i))
		}
		if lines := strings.Count(out.String(), "\n"); lines != maxMessages+5 {
			t.Errorf("%d lines were written", lines)
		}
	})
}
