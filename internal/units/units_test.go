package units_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/leasehold/internal/units"
)

func TestValuesAreReadAsTypedOrRefused(t *testing.T) {
	const refused = -1
	for name, c := range map[string]struct {
		parse func(string) (int64, error)
		want  map[string]int64
	}{
		"size": {units.ParseSize, map[string]int64{
			"512MiB": 512 << 20, "2gb": 2e9, " 1.5 GIB\r": 3 << 29, "1024": 1024,
			"1,5GiB": refused, "100.000": refused, "1.5b": refused, "1.500MiB": refused, "0.250GiB": 1 << 28, "-1": refused, "": refused, "lots": refused, "9EiB": refused,
		}},
		"count": {units.ParseCount, map[string]int64{
			"50000": 50_000, "50,000": 50_000, "1_000_000": 1e6, "010": 10,
			"50.000": refused, "1,5": refused, "0,500": refused, "0x10": refused, "": refused,
		}},
		"seconds": {units.ParseSeconds, map[string]int64{
			"90s": 90, "30D": 30 * 86400, "1d 12h": 36 * 3600, "10 m": 600, "0": 0,
			"90": refused, "1 5m": refused, "1.5s": refused, "d": refused, "-5s": refused, "1d-1h": refused, "65535d2000000h": refused, "": refused,
		}},
	} {
		for text, want := range c.want {
			if got, err := c.parse(text); (err != nil) != (want == refused) || err == nil && got != want {
				t.Errorf("%s %q: got %d, %v; want %d", name, text, got, err, want)
			}
		}
	}
}

func TestExactSizeIsReadBackUnchanged(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0B", 1 << 20: "1MiB", 1536 << 20: "1.5GiB", 2e9: "2GB", 1001: "1001B"} {
		if got := units.ExactSize(bytes); got != want {
			t.Errorf("%d: got %s, want %s", bytes, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		bytes := rapid.Int64Range(0, 1<<23-1).Draw(t, "number") * rapid.SampledFrom([]int64{1, 1000, 1 << 10, 1e6, 1 << 20, 1e9, 1 << 30}).Draw(t, "unit")
		if got, err := units.ParseSize(units.ExactSize(bytes)); got != bytes {
			t.Fatalf("%s: got %d, %v", units.ExactSize(bytes), got, err)
		}
	})
}

func TestBoundedSizesAreNeverRoundedTheWrongWay(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 B", 2 << 30: "2.0 GiB", 2015 << 20: "2015 MiB", 2<<30 - 1: "2047 MiB"} {
		if got := units.SizeAtMost(bytes); got != want {
			t.Errorf("%d: got %s, want %s", bytes, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		bytes := rapid.Int64Range(0, 1<<53).Draw(t, "bytes")
		low, errLow := units.ParseSize(units.SizeAtMost(bytes))
		high, errHigh := units.ParseSize(units.SizeAtLeast(bytes))
		if errLow != nil || errHigh != nil || low > bytes || high < bytes || high-low > bytes/9 {
			t.Fatalf("got %d, %v and %d, %v", low, errLow, high, errHigh)
		}
	})
}

func TestTimesReadNaturally(t *testing.T) {
	for text, want := range map[string]string{
		"0s": "0 ms", "58us": "0.06 ms", "12.34ms": "12.3 ms", "999.7ms": "1 s", "1040ms": "1.04 s", "90s": "90 s", "330s": "5 min 30 s",
		"59m59.7s": "1 h", "3h20m10s": "3 h 20 min", "23h45m": "23 h 45 min", "36h": "1 day 12 h", "719h59m58s": "30 days",
	} {
		d, err := time.ParseDuration(text)
		if got := units.Duration(d); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestExactDurationIsReadBackUnchanged(t *testing.T) {
	if got := units.ExactDuration(30*24*time.Hour + 90*time.Second); got != "30d1m30s" {
		t.Errorf("got %s", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Range(0, 1<<40).Draw(t, "ms")) * time.Millisecond
		if got, err := units.ParseDuration(units.ExactDuration(d)); got != d {
			t.Fatalf("%s: got %s, %v", units.ExactDuration(d), got, err)
		}
	})
}
