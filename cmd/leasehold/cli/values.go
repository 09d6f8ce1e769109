package cli

import (
	"cmp"
	"fmt"
	"time"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
)

// name is an argument that becomes one segment of a route.
type name string

func (n *name) UnmarshalText(text []byte) error {
	*n = name(text)
	return api.CheckSegment(string(text))
}

// sentLimit returns the limit on a list as it is sent. The client would leave 0 out, and tenantd would then
// use its default. It gets -1 instead, which it refuses as it would 0.
func sentLimit(limit int) int { return cmp.Or(limit, -1) }

// size is a number of bytes, as people type it.
type size int64

func (s *size) UnmarshalText(text []byte) error { return parseInto(s, text, units.ParseSize) }

// milliseconds is a duration, as people type it.
type milliseconds int64

func (m *milliseconds) UnmarshalText(text []byte) error {
	return parseInto(m, text, units.ParseMilliseconds)
}

// seconds is a duration, as people type it.
type seconds int64

func (s *seconds) UnmarshalText(text []byte) error { return parseInto(s, text, units.ParseSeconds) }

func parseInto[N ~int64](into *N, text []byte, parse func(string) (int64, error)) error {
	n, err := parse(string(text))
	*into = N(n)
	return err
}

// moment is a time in RFC 3339. People may also type how long ago it was.
type moment time.Time

func (m *moment) UnmarshalText(text []byte) error {
	at, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		ago, err := units.ParseDuration(string(text))
		if err != nil {
			return fmt.Errorf("%q is neither a time such as 2026-01-31T00:00:00Z nor how long ago, such as 6h", text)
		}
		at = time.Now().Add(-ago)
	}
	*m = moment(at)
	return nil
}

// sizeLimit is a size, or unlimited.
type sizeLimit api.Limit

func (l *sizeLimit) UnmarshalText(text []byte) (err error) {
	l.Given = true
	l.Value, err = units.ParseLimit(string(text), units.ParseSize)
	return err
}

// countLimit is a whole number, or unlimited.
type countLimit api.Limit

func (l *countLimit) UnmarshalText(text []byte) (err error) {
	l.Given = true
	l.Value, err = units.ParseLimit(string(text), units.ParseCount)
	return err
}
