package tlsfiles

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// watched is a value parsed from files. They are read on every use, which
// costs far less than the handshake that follows and, unlike a timestamp,
// cannot miss a swap.
type watched[T any] struct {
	paths []string
	parse func(files [][]byte) (*T, error)
	log   *slog.Logger
	last  atomic.Pointer[reading[T]]
}

// reading is what the files held when last read, and the last good value.
type reading[T any] struct {
	files [][]byte
	value *T
}

func watch[T any](parse func([][]byte) (*T, error), log *slog.Logger, paths ...string) (*watched[T], error) {
	w := &watched[T]{paths: paths, parse: parse, log: log}
	files, err := w.read()
	var value *T
	if err == nil {
		value, err = parse(files)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", strings.Join(paths, " and "), err)
	}
	w.last.Store(&reading[T]{files, value})
	return w, nil
}

// read returns the files' contents, or nil if any cannot be read.
func (w *watched[T]) read() ([][]byte, error) {
	files := make([][]byte, len(w.paths))
	for i, path := range w.paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		// Some editors add a byte order mark, which would hide the first block.
		files[i] = bytes.TrimPrefix(text, []byte("\ufeff"))
	}
	return files, nil
}

// current returns the newest good value. It logs once for each change.
func (w *watched[T]) current() *T {
	last := w.last.Load()
	files, err := w.read()
	if slices.EqualFunc(files, last.files, bytes.Equal) {
		return last.value
	}
	var value *T
	if err == nil {
		value, err = w.parse(files)
	}
	if err != nil {
		value = last.value
	}
	switch {
	case !w.last.CompareAndSwap(last, &reading[T]{files, value}):
		// Another connection saw a change first, and reports it.
	case err != nil:
		w.log.Warn("TLS files are unusable; keeping the last good ones", "files", w.paths, "error", err)
	default:
		w.log.Info("TLS files reloaded", "files", w.paths)
	}
	return value
}
