package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxPasswordBytes = 4096

// readPassword returns the one line in a file, or on standard input for "-".
func readPassword(path string) (string, error) {
	password, err := readLine(path)
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	return password, nil
}

func readLine(path string) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			// The path is not quoted, in case it is the password by mistake.
			return "", errors.Unwrap(err)
		}
		defer func() { _ = file.Close() }() // it was only read
	}
	if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return "", errors.New("pipe the password in or name a file; a terminal would show it")
	}
	text, err := io.ReadAll(io.LimitReader(file, maxPasswordBytes+1))
	if err != nil {
		return "", err
	}
	// Editors add a byte order mark and blank lines. Spaces on the line count.
	lines := strings.FieldsFunc(strings.TrimPrefix(string(text), "\ufeff"), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 || len(text) > maxPasswordBytes || !utf8.Valid(text) {
		return "", fmt.Errorf("it must hold one line of UTF-8 text, of 1 to %d bytes", maxPasswordBytes)
	}
	return lines[0], nil
}
