package provision

// Step labels a point in creating or deleting a tenant, so that a test can
// stop the process exactly there.
type Step string

// The steps of a create, in order.
const (
	// StepReserved follows the commit of the tenant's reservation.
	StepReserved Step = "reserved"
	// StepGranting precedes writing users to a node.
	StepGranting Step = "granting"
	// StepGranted follows it, before the node's ACL file is saved.
	StepGranted Step = "granted"
	// StepVerified precedes recording that a database is ready.
	StepVerified Step = "verified"
	// StepReady follows it.
	StepReady Step = "ready"
)

// The steps of a delete, in order.
const (
	// StepRetired follows the commit that takes the tenant out of the snapshot.
	StepRetired Step = "retired"
	// StepRevoked follows deleting users from a node.
	StepRevoked Step = "revoked"
	// StepWiping precedes deleting each batch of keys.
	StepWiping Step = "wiping"
	// StepWiped precedes freeing a database that is empty on every node.
	StepWiped Step = "wiped"
	// StepFreed follows it.
	StepFreed Step = "freed"
)

// StepSavingNotifications precedes recording the nodes' own keyspace notifications, or that they have them back.
const StepSavingNotifications Step = "saving notifications"

// Hook is called at each step, from any goroutine. It is nil outside tests.
type Hook func(Step)

// Reach reports a step.
func (h Hook) Reach(step Step) {
	if h != nil {
		h(step)
	}
}
