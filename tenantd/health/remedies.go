package health

import "example.com/leasehold/internal/usage"

// Describe returns what a reason means, and what to do about it.
func Describe(reason usage.Reason) (cause, remedy string) { return reason.String(), "" }
