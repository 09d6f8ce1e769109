package health

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

const (
	// Waits for a quota become a reason once they add up to notableWait, or once this fraction of the commands has waited.
	notableWait, notableWaitRatio = 50 * time.Millisecond, 0.01
	// In any full cache, some writes wait while keys are evicted. So waits for memory become a reason only once they add up to
	// notableMemoryWait, and to notableMemoryWaitEach for each command sent.
	notableMemoryWait, notableMemoryWaitEach = 500 * time.Millisecond, time.Millisecond
	// Cross-slot and forbidden commands become a reason once there are notableMistakes of them, and they are this fraction of
	// the commands, as when every short transaction fails. Fewer are normal: people mistype, and libraries probe for features
	// when they connect.
	notableMistakes, notableMistakeRatio = 5, 0.25
	// A correct application expects some of Valkey's own errors, such as NOSCRIPT and BUSYGROUP, on up to half of its
	// commands. So they become a reason only at this fraction.
	notableCommandErrorRatio = 0.75
	// fullQuotaRatio is the fraction of the memory quota above which the next write may be refused.
	fullQuotaRatio = 0.99
)

func kindOf(reason usage.Reason) api.Trouble { return api.Trouble(reason.String()) }

// trafficStatus returns the status that a tenant gets from its recent errors and waits of one reason.
func trafficStatus(reason usage.Reason, c *usage.Counts) api.HealthStatus {
	errors, commands := float64(c.Errors[reason]), float64(c.Commands)
	failing := func(part float64) bool { return errors >= notableMistakes && errors >= part*commands }
	waited := time.Duration(c.WaitMicros[reason]) * time.Microsecond
	shortOfMemory := errors > 0 || waited >= max(notableMemoryWait, time.Duration(c.Commands)*notableMemoryWaitEach)
	switch reason {
	case usage.CommandError:
		return statusIf(failing(notableCommandErrorRatio), api.HealthDegraded)
	case usage.CrossSlot, usage.NotAllowed:
		return statusIf(failing(notableMistakeRatio), api.HealthDegraded)
	case usage.NodeDown:
		return worse(statusIf(errors > 0, api.HealthDegraded), statusIf(failing(1), api.HealthDown))
	case usage.Timeout, usage.FaultRule, usage.Migration, usage.ControlPlane:
		return statusIf(errors > 0, api.HealthDegraded)
	case usage.NodeFull:
		return statusIf(shortOfMemory, api.HealthDegraded)
	case usage.MemoryQuota:
		return statusIf(shortOfMemory, api.HealthLimited)
	default:
		return statusIf(errors > 0 || waited >= notableWait || c.Waits[reason] > 0 && float64(c.Waits[reason]) >= notableWaitRatio*commands, api.HealthLimited)
	}
}

func statusIf(holds bool, status api.HealthStatus) api.HealthStatus {
	if holds {
		return status
	}
	return api.HealthOK
}

// trafficReasons returns a reason for each notable kind of recent error or wait, and for each quota that is used up.
func trafficReasons(t *store.HealthInput) (found []api.Reason) {
	for i := range t.Recent.Errors {
		reason := usage.Reason(i)
		if status := trafficStatus(reason, &t.Recent); status != api.HealthOK {
			cause, remedy := Describe(reason)
			found = append(found, api.Reason{Kind: kindOf(reason), Status: status, Cause: cause + " " + describeCounts(reason, &t.Recent), Remedy: remedy})
		} else if full := atQuota(reason, t); full != "" {
			_, remedy := Describe(reason)
			found = append(found, api.Reason{Kind: kindOf(reason), Status: api.HealthLimited, Cause: full, Remedy: remedy})
		}
	}
	return found
}

// describeCounts says how many commands a reason has failed and delayed.
func describeCounts(reason usage.Reason, c *usage.Counts) string {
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

// atQuota returns a cause if a tenant has used up its memory or connection quota, and otherwise "". Memory that can be
// evicted does not count.
func atQuota(reason usage.Reason, t *store.HealthInput) string {
	switch {
	case reason == usage.MemoryQuota && float64(t.UnevictableBytes) >= fullQuotaRatio*float64(t.MemoryQuota):
		return fmt.Sprintf("Keys that cannot be evicted take %s of the memory quota of %s, so writes are refused.",
			units.Size(t.UnevictableBytes), units.Size(t.MemoryQuota))
	case reason == usage.ConnectionQuota && t.Connections >= t.ConnectionQuota:
		return fmt.Sprintf("The connection quota of %s is used up, so further clients are refused.", humanize.Comma(t.ConnectionQuota))
	}
	return ""
}
