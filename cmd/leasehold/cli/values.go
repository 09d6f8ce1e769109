package cli

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/tenantd/service"
)

// name is an argument that becomes one segment of a route.
type name string

func (n *name) UnmarshalText(text []byte) error {
	// A proxy that tidies the path would turn these into another route.
	if strings.Trim(string(text), ".") == "" {
		return fmt.Errorf("%q is not a name", text)
	}
	*n = name(text)
	return nil
}

func (n name) under(path string) string { return path + "/" + url.PathEscape(string(n)) }

// size is a number of bytes, as people type it.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// ParseBytes drops commas, and would read 1,5GiB as 15GiB.
	if err != nil || n > math.MaxInt64 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size, such as 64MiB or 1.5GiB", text)
	}
	*s = size(n)
	return nil
}

// milliseconds is a duration, as people type it.
type milliseconds int64

func (m *milliseconds) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if err != nil || d%time.Millisecond != 0 {
		return fmt.Errorf("%q is not a time in whole milliseconds, such as 250ms or 2s", text)
	}
	*m = milliseconds(d.Milliseconds())
	return nil
}

// seconds is a duration, as people type it.
type seconds int64

func (s *seconds) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if err != nil || d%time.Second != 0 {
		return fmt.Errorf("%q is not a time in whole seconds, such as 90s or 10m", text)
	}
	*s = seconds(d / time.Second)
	return nil
}

// moment is a time in RFC 3339. People may also type how long ago it was.
type moment string

func (m *moment) UnmarshalText(text []byte) error {
	at, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		ago, err := time.ParseDuration(string(text))
		if err != nil || ago < 0 {
			return fmt.Errorf("%q is neither a time such as 2026-01-31T00:00:00Z nor how long ago, such as 6h", text)
		}
		at = time.Now().Add(-ago)
	}
	*m = moment(at.Format(time.RFC3339Nano))
	return nil
}

const unlimited = "unlimited"

// sizeLimit is a size, or unlimited.
type sizeLimit service.Limit

func (l *sizeLimit) UnmarshalText(text []byte) error {
	if l.Given, l.Value = true, nil; string(text) == unlimited {
		return nil
	}
	l.Value = new(int64)
	return (*size)(l.Value).UnmarshalText(text)
}

// countLimit is a whole number, or unlimited.
type countLimit service.Limit

func (l *countLimit) UnmarshalText(text []byte) error {
	if l.Given, l.Value = true, nil; string(text) == unlimited {
		return nil
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("%q is neither a whole number nor %s", text, unlimited)
	}
	l.Value = &n
	return nil
}

func limitText(limit *int64, format func(int64) string) string {
	if limit == nil {
		return unlimited
	}
	return format(*limit)
}
