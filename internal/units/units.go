// Package units reads sizes, counts and times as people type them, for the CLI,
// its files and the console alike. What could mean two things is refused.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Unlimited stands in place of a limit.
const Unlimited = "unlimited"

const day = 24 * time.Hour

// ambiguousSize matches what ParseBytes could misread: 1,5GiB as 15GiB, and 100.000 or
// 1.500MiB as a thousandth of what was meant.
var ambiguousSize = regexp.MustCompile(`(?i),|\.\d*\s*b?\s*$|^\s*[1-9]\d{0,2}\.\d\d0(\D|$)`)

// ParseSize reads a number of bytes. MiB is 2^20 of them, and MB 10^6.
func ParseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || n > math.MaxInt64 || ambiguousSize.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a size, such as 64MiB or 1.5GiB", text)
	}
	return int64(n), nil
}

// Size rounds a number of bytes for reading.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// ExactSize gives the shortest text that ParseSize reads as the same number.
func ExactSize(bytes int64) string {
	shortest := strconv.FormatInt(bytes, 10) + "B"
	binary, decimal := int64(1), int64(1)
	for _, prefix := range []string{"K", "M", "G", "T", "P"} {
		binary, decimal = binary<<10, decimal*1000
		for _, unit := range []struct {
			name  string
			bytes int64
		}{{prefix + "B", decimal}, {prefix + "iB", binary}} {
			number, rest := strconv.FormatInt(bytes/unit.bytes, 10), bytes%unit.bytes
			if rest == unit.bytes/2 && bytes > unit.bytes {
				number, rest = number+".5", 0
			}
			if text := number + unit.name; rest == 0 && len(text) <= len(shortest) {
				shortest = text
			}
		}
	}
	return shortest
}

var grouped = regexp.MustCompile(`^[1-9]\d{0,2}([,_]\d{3})+$`)

// ParseCount reads a whole number in decimal, with or without marks between its thousands.
func ParseCount(text string) (int64, error) {
	digits := strings.TrimSpace(text)
	if grouped.MatchString(digits) {
		digits = strings.NewReplacer(",", "", "_", "").Replace(digits)
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number that fits in 64 bits", text)
	}
	return n, nil
}

// ParseLimit reads what parse does, or Unlimited as nil.
func ParseLimit(text string, parse func(string) (int64, error)) (*int64, error) {
	if strings.EqualFold(strings.TrimSpace(text), Unlimited) {
		return nil, nil
	}
	n, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w, nor %s", err, Unlimited)
	}
	return &n, nil
}

// Limit is the reverse of ParseLimit.
func Limit(limit *int64, format func(int64) string) string {
	if limit == nil {
		return Unlimited
	}
	return format(*limit)
}

// ParseDuration reads what package time does, and whole days before it, as in 30d or 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	tidy := strings.ToLower(strings.Join(strings.Fields(text), ""))
	days, rest, found := strings.Cut(tidy, "d")
	if !found {
		days, rest = "0", tidy
	} else if rest == "" {
		rest = "0"
	}
	n, errDays := strconv.ParseUint(days, 10, 16)
	part, err := time.ParseDuration(rest)
	total := time.Duration(n)*day + part
	if errDays != nil || err != nil || part < 0 || total < 0 || splitDigits.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a time, such as 250ms, 90s, 12h or 30d", text)
	}
	return total, nil
}

var splitDigits = regexp.MustCompile(`[\d.]\s+[\d.]`)

// ParseSeconds reads a duration of whole seconds.
func ParseSeconds(text string) (int64, error) {
	return parseWhole(text, time.Second, "seconds, such as 90s, 10m or 30d")
}

// ParseMilliseconds reads a duration of whole milliseconds.
func ParseMilliseconds(text string) (int64, error) {
	return parseWhole(text, time.Millisecond, "milliseconds, such as 250ms or 2s")
}

func parseWhole(text string, unit time.Duration, hint string) (int64, error) {
	d, err := ParseDuration(text)
	if err != nil || d%unit != 0 {
		return 0, fmt.Errorf("%.40q is not a time in whole %s", text, hint)
	}
	return int64(d / unit), nil
}
