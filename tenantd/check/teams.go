package check

import (
	"net/mail"

	"example.com/leasehold/tenantd/api"
)

// NewMember returns what is wrong with the request, whatever the registry holds.
func NewMember(request api.NewMember) error {
	var c Checker
	if (request.Email == "") == (request.Group == "") {
		c.Fail("email", "give either email or group")
	}
	if address, err := mail.ParseAddress(request.Email); request.Email != "" && (err != nil || address.Address != request.Email) {
		c.Fail("email", "must be an address such as name@example.com")
	} else {
		c.Word("email", request.Email)
	}
	c.Sentence("group", request.Group)
	c.TeamRole(request.Role)
	return c.Err()
}

// maxBudget is the largest integer that every JSON parser reads exactly.
const maxBudget = 1<<53 - 1

// Budget checks the limits of a team's budget that are set.
func (c *Checker) Budget(b api.Budget) {
	if b.MemoryBytes != nil {
		c.Between("budget.memory_bytes", *b.MemoryBytes, 0, maxBudget)
	}
	if b.OpsPerSecond != nil {
		c.Between("budget.ops_per_second", *b.OpsPerSecond, 0, maxBudget)
	}
}

// NewTeam returns what is wrong with the request, whatever the registry holds.
func NewTeam(request api.NewTeam) error {
	var c Checker
	c.Name("name", request.Name)
	c.Sentence("description", request.Description)
	c.Budget(request.Budget)
	return c.Err()
}
