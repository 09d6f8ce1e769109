package migrate

import "example.com/leasehold/tenantd/provision"

// These are the points at which a test can stop a migration, in order. A rollback has the same as a switch.
const (
	// StepEnlisted follows the write that gives the mover a new user.
	StepEnlisted provision.Step = "enlisted"
	// StepCopying follows the start of the scan.
	StepCopying provision.Step = "copying"
	// StepChecked precedes the record of the fence, and StepFencing follows it.
	StepChecked provision.Step = "checked"
	StepFencing provision.Step = "fencing"
	// StepFenced follows the fence on every node.
	StepFenced provision.Step = "fenced"
	// StepDrained precedes the commit, and StepCommitted follows it.
	StepDrained   provision.Step = "drained"
	StepCommitted provision.Step = "committed"
	// StepSweeping precedes deleting the stray keys of a migration that has ended.
	StepSweeping provision.Step = "sweeping"
	// StepSwept follows it.
	StepSwept provision.Step = "swept"
)
