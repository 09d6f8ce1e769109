// Package secretfile reads secrets from files, as people and secret stores write them.
// No error quotes a secret, or a path, which may be one given by mistake.
package secretfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxBytes = 4096

// Read returns the one line in a file, or on standard input for "-".
func Read(path string) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return "", errors.Unwrap(err)
		}
		defer func() { _ = file.Close() }() // it was only read
	}
	if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return "", errors.New("pipe the secret in or name a file; a terminal would show it")
	}
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return "", errors.Unwrap(err)
	}
	// Editors add a byte order mark and blank lines. Spaces on the line count.
	lines := strings.FieldsFunc(strings.TrimPrefix(string(text), "\ufeff"), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 || len(text) > maxBytes || !utf8.Valid(text) || slices.Contains(text, 0) {
		return "", fmt.Errorf("it must hold one line of UTF-8 text, of 1 to %d bytes", maxBytes)
	}
	return lines[0], nil
}

// Setting is a secret that is given by a flag, or in the file that FLAG-file names.
type Setting struct {
	// Flag is its name, without the dashes.
	Flag        string
	Value, File string
}

// Optional returns the secret without the space around it, or "" if it is not given.
func (s Setting) Optional() (string, error) {
	value := strings.TrimSpace(s.Value)
	if s.File == "" {
		return value, nil
	}
	if value != "" {
		return "", fmt.Errorf("--%[1]s (%[2]s) and --%[1]s-file (%[2]s_FILE) are both set; keep one", s.Flag, s.variable())
	}
	value, err := Read(s.File)
	if err != nil {
		return "", fmt.Errorf("--%s-file: %w", s.Flag, err)
	}
	return strings.TrimSpace(value), nil
}

// Required is Optional for a secret that must be given. Its error ends with source,
// which says where to get one.
func (s Setting) Required(source string) (string, error) {
	value, err := s.Optional()
	if err == nil && value == "" {
		err = fmt.Errorf("set %s, or name a file with --%s-file; %s", s.variable(), s.Flag, source)
	}
	return value, err
}

func (s Setting) variable() string {
	return "LEASEHOLD_" + strings.ToUpper(strings.ReplaceAll(s.Flag, "-", "_"))
}
