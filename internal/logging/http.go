package logging

import (
	"log"
	"log/slog"
	"strings"
)

// HTTPErrors returns an ErrorLog for an http.Server. That puts the client's port in
// its text, which as a message would give every line an allowance of its own.
func HTTPErrors(to *slog.Logger) *log.Logger { return log.New(httpErrors{to}, "", 0) }

type httpErrors struct{ to *slog.Logger }

func (h httpErrors) Write(line []byte) (int, error) {
	h.to.Warn("cannot serve an HTTP client", "error", strings.TrimSpace(string(line)))
	return len(line), nil
}
