package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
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
	line := strings.TrimRight(string(text), "\r\n")
	if line == "" || len(text) > maxPasswordBytes || strings.Contains(line, "\n") || !utf8.ValidString(line) {
		return "", fmt.Errorf("it must hold one line of UTF-8 text, of 1 to %d bytes", maxPasswordBytes)
	}
	return line, nil
}
