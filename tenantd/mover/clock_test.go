package mover

import (
	"slices"
	"testing"
	"time"
)

func TestExpiryFollowsTheClocksOnlyWhereTheySurelyDiffer(t *testing.T) {
	const expires = 1_000_000
	from := &node{primary: &primary{doubt: time.Millisecond}}
	for ahead, want := range map[time.Duration]int64{0: expires, 8 * time.Millisecond: expires, time.Minute: expires + 60_000, -time.Second: expires - 1000} {
		by := shift(from, &node{primary: &primary{ahead: ahead, doubt: time.Millisecond}})
		_, restore := plan(nil, keyID{name: "k"}, &value{kind: "string", whole: true, dump: "d", expires: expires}, by)
		_, rebuild := plan(nil, keyID{name: "k"}, &value{kind: "hash", whole: true, items: []string{"f", "v", decimal(expires)}, expires: expires}, by)
		if got := []string{restore[0][2], rebuild[2][2], rebuild[3][2]}; !slices.Equal(got, slices.Repeat([]string{decimal(want)}, 3)) {
			t.Errorf("%s ahead: the key and the field expire at %q, want %d", ahead, got, want)
		}
		// A dump would keep its fields' times as they are.
		if o, _ := plan(nil, keyID{name: "k"}, &value{kind: "hash", whole: true, dump: "d", expires: forever}, by); o.large != (by != 0) {
			t.Errorf("%s ahead: a hash is rebuilt: %t", ahead, o.large)
		}
		if later(forever, by) != forever {
			t.Errorf("%s ahead: a key that lasts gets an expiry", ahead)
		}
	}
}
