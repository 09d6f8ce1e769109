package mover

import (
	"slices"
	"testing"
	"time"
)

func TestExpiryFollowsTheClocksOnlyWhereTheySurelyDiffer(t *testing.T) {
	const expires = 1_000_000
	from := &dbConn{primary: &primary{clockError: time.Millisecond}}
	for ahead, want := range map[time.Duration]int64{0: expires, 8 * time.Millisecond: expires, time.Minute: expires + 60_000, -time.Second: expires - 1000} {
		by := clockShift(from, &dbConn{primary: &primary{clockOffset: ahead, clockError: time.Millisecond}})
		_, restore := writeCommands(nil, keyID{name: "k"}, &value{kind: "string", complete: true, dump: "d", expires: expires}, by)
		_, rebuild := writeCommands(nil, keyID{name: "k"}, &value{kind: "hash", complete: true, items: []string{"f", "v", decimal(expires)}, expires: expires}, by)
		if got := []string{restore[0][2], rebuild[2][2], rebuild[3][2]}; !slices.Equal(got, slices.Repeat([]string{decimal(want)}, 3)) {
			t.Errorf("%s ahead: the key and the field expire at %q, want %d", ahead, got, want)
		}
		// A dump would keep its fields' times as they are.
		if o, _ := writeCommands(nil, keyID{name: "k"}, &value{kind: "hash", complete: true, dump: "d", expires: noExpiry}, by); o.large != (by != 0) {
			t.Errorf("%s ahead: a hash is rebuilt: %t", ahead, o.large)
		}
		if shiftExpiry(noExpiry, by) != noExpiry {
			t.Errorf("%s ahead: a key that lasts gets an expiry", ahead)
		}
	}
}
