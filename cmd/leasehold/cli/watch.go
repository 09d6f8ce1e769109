package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"example.com/leasehold/tenantd/api"
)

const (
	barWidth   = 20
	watchEvery = 250 * time.Millisecond
	// logEvery spaces out the lines where they cannot replace each other.
	logEvery = 5 * time.Second
)

func progressBar(percent float64) string {
	full := min(max(int(percent*barWidth/100), 0), barWidth)
	return "[" + strings.Repeat("#", full) + strings.Repeat(".", barWidth-full) + "] " + doneText(percent)
}

func progressText(m api.Migration) string {
	p := m.Progress
	text := fmt.Sprintf("%d/%d keys, %s, lag %dms", p.KeysCopied, p.Keys, bytesText(p.BytesCopied), p.LagMS)
	if m.Strategy == api.StrategyTTL {
		text = fmt.Sprintf("%d keys missing", p.Parity.Missing)
	}
	if p.SecondsLeft != nil && *p.SecondsLeft > 0 {
		text += fmt.Sprintf(", %s left", time.Duration(*p.SecondsLeft)*time.Second)
	}
	return text
}

// atRest reports whether nothing more will happen to a migration unless it is told to.
func atRest(m api.Migration) bool {
	if m.Phase.Ended() {
		return !m.Cleaning
	}
	return m.Pending == "" && (m.Paused || !m.Auto && m.Progress.InSync)
}

// watch shows a migration's progress until it is at rest, and then all of it.
func (s *session) watch(ctx context.Context, id string) error {
	var width int
	if file, ok := s.out.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd())) // 0 unless it is a terminal
	}
	var logged time.Time
	var loggedState string
	for {
		m, err := s.client.GetMigration(ctx, id)
		state := strings.TrimSuffix(phaseText(m)+": "+cmp.Or(m.Progress.Problem, m.Refusal), ": ")
		line := printable(progressBar(m.Progress.Percent) + " " + progressText(m) + "; " + state)
		over := err != nil || atRest(m)
		// A failure to print shows in the last print too.
		switch {
		case s.json:
		case width > 0 && over:
			_, _ = fmt.Fprint(s.out, "\r\x1b[K")
		case width > 0:
			_, _ = fmt.Fprintf(s.out, "\r\x1b[K%.*s", width-1, line)
		case !over && (state != loggedState || time.Since(logged) >= logEvery):
			_, _ = fmt.Fprintln(s.out, line)
			logged, loggedState = time.Now(), state
		}
		if err != nil {
			return s.explain(err)
		} else if over {
			return s.print(m, describeMigration(m)...)
		}
		select {
		case <-time.After(watchEvery):
		case <-ctx.Done():
			return fmt.Errorf("stopped watching; migration %s goes on", id)
		}
	}
}
