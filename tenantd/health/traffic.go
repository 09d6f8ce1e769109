package health

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/store"
)

const (
	// Waits for a quota matter once they come to this much in all, or this part of the commands has waited.
	notableWait, notableWaiting = 50 * time.Millisecond, 0.01
	// An application's own mistakes matter once there are this many, and they are this part of its commands. A person
	// mistypes, a library tries for features when it connects, and some expect errors such as NOSCRIPT.
	notableMistakes, notableMistaken = 5, 0.25
	// fullQuota is the part of the memory quota from which the next write may be refused.
	fullQuota = 0.99
)

func kindOf(reason usage.Reason) Kind { return Kind(reason.String()) }

// trafficStatus returns what the errors and waits of one reason make of a tenant.
func trafficStatus(reason usage.Reason, c *usage.Counts) Status {
	errors, commands := float64(c.Errors[reason]), float64(c.Commands)
	switch reason {
	case usage.CrossSlot, usage.NotAllowed, usage.CommandError:
		if errors >= notableMistakes && errors >= notableMistaken*commands {
			return Degraded
		}
	case usage.NodeDown, usage.Timeout, usage.NodeFull, usage.FaultRule, usage.Migration, usage.ControlPlane:
		if reason == usage.NodeDown && errors >= notableMistakes && errors >= commands {
			return Down
		} else if errors > 0 {
			return Degraded
		}
	default:
		waited := time.Duration(c.WaitMicros[reason]) * time.Microsecond
		if errors > 0 || waited >= notableWait || c.Waits[reason] > 0 && float64(c.Waits[reason]) >= notableWaiting*commands {
			return Limited
		}
	}
	return OK
}

// trafficReasons returns what a tenant's commands have lately met, and the quotas that its next would meet.
func trafficReasons(t *store.Vitals) (found []Reason) {
	for i := range t.Recent.Errors {
		reason := usage.Reason(i)
		if status := trafficStatus(reason, &t.Recent); status != OK {
			cause, remedy := Describe(reason)
			found = append(found, Reason{Kind: kindOf(reason), Status: status, Cause: cause + " " + extent(reason, &t.Recent), Remedy: remedy})
		} else if full := atQuota(reason, t); full != "" {
			_, remedy := Describe(reason)
			found = append(found, Reason{Kind: kindOf(reason), Status: Limited, Cause: full, Remedy: remedy})
		}
	}
	return found
}

// extent says how many commands a reason has failed and delayed.
func extent(reason usage.Reason, c *usage.Counts) string {
	errors, waits := c.Errors[reason], c.Waits[reason]
	if reason == usage.ConnectionQuota {
		return fmt.Sprintf("Refused in the last few seconds: %s.", humanize.Comma(errors))
	}
	var parts []string
	if errors > 0 {
		parts = append(parts, humanize.Comma(errors)+" failed")
	}
	if waits > 0 {
		each := time.Duration(c.WaitMicros[reason]/waits) * time.Microsecond
		parts = append(parts, fmt.Sprintf("%s waited, for %s on average", humanize.Comma(waits), units.Duration(each)))
	}
	return fmt.Sprintf("Of %s commands in the last few seconds, %s.", humanize.Comma(max(c.Commands, errors, waits)), strings.Join(parts, " and "))
}

// atQuota returns the cause if a tenant holds all that a quota allows, and otherwise "". A cache that evicts is not held back.
func atQuota(reason usage.Reason, t *store.Vitals) string {
	switch {
	case reason == usage.MemoryQuota && float64(t.UnevictableBytes) >= fullQuota*float64(t.MemoryQuota):
		return fmt.Sprintf("Keys that cannot be evicted take %s of the memory quota of %s, so writes are refused.", units.Size(t.UnevictableBytes), units.Size(t.MemoryQuota))
	case reason == usage.ConnectionQuota && t.Connections >= t.ConnectionQuota:
		return fmt.Sprintf("The connection quota of %s is used up, so further clients are refused.", humanize.Comma(t.ConnectionQuota))
	}
	return ""
}
