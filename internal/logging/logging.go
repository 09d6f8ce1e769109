// Package logging keeps a lasting failure from flooding the log. Each message has its
// own allowance, so a rare one is never crowded out, and the next line that is
// written says how many like it were left out.
package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limit returns a handler that passes records on to next, within the allowance of their message.
func Limit(next slog.Handler) slog.Handler {
	return limited{next, &allowances{byMessage: map[string]*allowance{}}}
}

// maxMessages bounds the table, for libraries that put details into the message itself.
// Those past it share one allowance.
const maxMessages = 512

type allowance struct {
	lines      *rate.Limiter
	suppressed int
}

func newAllowance(level slog.Level) *allowance {
	if level < slog.LevelWarn {
		return &allowance{lines: rate.NewLimiter(rate.Every(time.Second), 100)}
	}
	return &allowance{lines: rate.NewLimiter(rate.Every(10*time.Second), 5)}
}

// allowances are shared by a handler and all that are derived from it.
type allowances struct {
	mu        sync.Mutex
	byMessage map[string]*allowance
}

func (all *allowances) take(record slog.Record) (suppressed int, ok bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	message := record.Message
	if all.byMessage[message] == nil && len(all.byMessage) >= maxMessages {
		message = ""
	}
	a := all.byMessage[message]
	if a == nil {
		a = newAllowance(record.Level)
		all.byMessage[message] = a
	}
	if !a.lines.AllowN(record.Time, 1) {
		a.suppressed++
		return 0, false
	}
	suppressed, a.suppressed = a.suppressed, 0
	return suppressed, true
}

type limited struct {
	slog.Handler
	allowances *allowances
}

func (l limited) Handle(ctx context.Context, record slog.Record) error {
	suppressed, ok := l.allowances.take(record)
	if !ok {
		return nil
	}
	if suppressed > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int("suppressed", suppressed))
	}
	return l.Handler.Handle(ctx, record)
}

func (l limited) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limited{l.Handler.WithAttrs(attrs), l.allowances}
}

func (l limited) WithGroup(name string) slog.Handler {
	return limited{l.Handler.WithGroup(name), l.allowances}
}
