package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"example.com/leasehold/internal/units"
)

type (
	row []string
	// table is printed with its columns aligned.
	table []row
)

func sentence(text string) table { return table{{text}} }

// print writes value as JSON, or else the tables with a blank line between them.
func (s *session) print(value any, tables ...table) (err error) {
	var text bytes.Buffer
	if s.json {
		err = writeJSON(&text, value)
	} else {
		err = writeTables(&text, tables)
	}
	if err == nil {
		_, err = text.WriteTo(s.out)
	}
	if err != nil {
		return fmt.Errorf("print the answer: %w", err)
	}
	return nil
}

func writeTables(text *bytes.Buffer, tables []table) error {
	for i, t := range tables {
		if i > 0 {
			text.WriteByte('\n')
		}
		aligned := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
		for _, r := range t {
			cells := make([]string, len(r))
			for j, cell := range r {
				cells[j] = cmp.Or(printable(cell), "-")
			}
			if _, err := fmt.Fprintln(aligned, strings.Join(cells, "\t")); err != nil {
				return err
			}
		}
		if err := aligned.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func writeJSON(text *bytes.Buffer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// The encoder leaves DEL, C1 controls and direction marks as they are.
	for _, r := range string(encoded) + "\n" {
		if r == '\n' || unicode.IsPrint(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(text, `\u%04x`, unit)
		}
	}
	return nil
}

// printable spells out whatever a terminal would act on instead of showing.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// bytesText gives a size in a form that the flags take back.
func bytesText(n int64) string { return strings.ReplaceAll(units.Size(n), " ", "") }

func countText[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func timeText(t time.Time) string { return t.Format(time.RFC3339) }

func timeOrNever(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return timeText(*t)
}

func yesNo(on bool) string {
	if on {
		return "yes"
	}
	return "no"
}
