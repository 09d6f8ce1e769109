package commit

import (
	"slices"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
)

// Revisions are those of which an object must have one to be changed or deleted. Nil allows any.
type Revisions []string

// Check refuses an object that has another revision. It must run in the write that changes the object.
func (r Revisions) Check(object api.Revised) error {
	if r != nil && !slices.Contains(r, object.Revision) {
		return refusal.Stale.Errorf("somebody else has changed this since you read it; read it again, and repeat your change")
	}
	return nil
}
