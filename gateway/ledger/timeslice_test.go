package ledger

import (
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestTimeSlicesFollowEachOtherWhoeverAsks(t *testing.T) {
	node := devtest.PlainValkey(t)
	// The times are in minutes, beside which the test's own do not count.
	minutes := func(n int) string { return decimal((time.Duration(n) * time.Minute).Microseconds()) }
	for i, step := range []struct {
		node                        string
		debt, age, length, patience int
		command                     string
		granted                     bool
		wait                        int
	}{
		{node: "a", length: 30, granted: true, wait: -10},
		{node: "a", length: 30, patience: 15, wait: 20},
		{node: "b", length: 30, granted: true, wait: -10},
		{node: "a", length: 30, patience: 25, granted: true, wait: 20},
		{node: "a", debt: 5, wait: 55},
		{node: "a", debt: -500, granted: true, wait: -10},
		{node: "c", debt: 100, age: 20, wait: 70},
		{node: "d", length: 30, command: "stalled", wait: -10},
		{node: "d", length: 30, command: "other", granted: true, wait: -10},
	} {
		devtest.Check(t, node.Do(t.Context(), "EVAL", banCommandScript, "1", "stalling", "stalled", "600000").Error())
		fields, err := node.Do(t.Context(), "EVAL", string(timeSliceScript), "2", "turns", "stalling",
			step.node, minutes(10), minutes(step.debt), minutes(step.age), minutes(step.length), minutes(step.patience), step.command).AsIntSlice()
		devtest.Check(t, err)
		wait := (time.Duration(fields[1]) * time.Microsecond).Round(time.Minute)
		if (fields[0] == 1) != step.granted || wait != time.Duration(step.wait)*time.Minute || (fields[2] > 0) != (step.command == "stalled") {
			t.Errorf("step %d: got %v, a wait of %s", i, fields, wait)
		}
	}
}
