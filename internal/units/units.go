// Package units reads and writes sizes, counts and times as people do, for the CLI,
// its files and the console alike. What could mean two things is refused.
package units

import (
	"cmp"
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

// SizeAtMost is Size for what is left of something. ParseSize never reads it as more than bytes.
func SizeAtMost(bytes int64) string { return boundSize(bytes, 0) }

// SizeAtLeast is Size for what is needed. ParseSize never reads it as less than bytes.
func SizeAtLeast(bytes int64) string { return boundSize(bytes, 1) }

// boundSize gives up to four digits, and adds carry to the last if that drops a remainder.
func boundSize(bytes, carry int64) string {
	number, names := max(bytes, 0), []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}
	if read, err := ParseSize(Size(number)); err == nil && read == number {
		return Size(number)
	}
	for ; number >= 10_000; names = names[1:] {
		number = number>>10 + carry*min(1, number&1023)
	}
	return strconv.FormatInt(number, 10) + " " + names[0]
}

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

// timeUnits are those of which a time is made up, the largest first.
var timeUnits = []struct {
	length       time.Duration
	symbol, word string
}{{day, "d", "days"}, {time.Hour, "h", "h"}, {time.Minute, "m", "min"}, {time.Second, "s", "s"}, {time.Millisecond, "ms", "ms"}}

// ExactDuration gives whole milliseconds as text that ParseDuration reads as the same time, such as 1d12h.
func ExactDuration(d time.Duration) string {
	var text strings.Builder
	for _, unit := range timeUnits {
		if d >= unit.length {
			text.WriteString(strconv.FormatInt(int64(d/unit.length), 10) + unit.symbol)
			d %= unit.length
		}
	}
	return cmp.Or(text.String(), "0s")
}

// Duration rounds a time for reading, as in 0.25 ms, 1.04 s, 5 min 30 s or 30 days.
func Duration(d time.Duration) string {
	threeDigits := func(unit time.Duration) string {
		step := unit / 100
		for d >= 1000*step {
			step *= 10
		}
		return strconv.FormatFloat(float64(d.Round(step))/float64(unit), 'f', -1, 64)
	}
	if d = max(d, 0); d.Round(time.Millisecond) < time.Second {
		return threeDigits(time.Millisecond) + " ms"
	} else if d < 100*time.Second {
		return threeDigits(time.Second) + " s"
	}
	for i := 0; ; i++ {
		large, small := timeUnits[i], timeUnits[i+1]
		if d.Round(timeUnits[i+2].length) < large.length {
			continue
		}
		rounded := d.Round(small.length)
		text := fmt.Sprintf("%d %s", rounded/large.length, large.word)
		if text == "1 days" {
			text = "1 day"
		}
		if rest := rounded % large.length / small.length; rest > 0 {
			text += fmt.Sprintf(" %d %s", rest, small.word)
		}
		return text
	}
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
