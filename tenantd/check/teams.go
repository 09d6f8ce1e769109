package check

import (
	"net/mail"

	"example.com/leasehold/tenantd/api"
)

// NewMember returns what is wrong with the request, whatever the registry holds.
func NewMember(n api.NewMember) error {
	var c Checker
	if (n.Email == "") == (n.Group == "") {
		c.Fail("email", "give either email or group")
	}
	if address, err := mail.ParseAddress(n.Email); n.Email != "" && (err != nil || address.Address != n.Email) {
		c.Fail("email", "must be an address such as name@example.com")
	} else {
		c.Word("email", n.Email)
	}
	c.Sentence("group", n.Group)
	c.TeamRole(n.Role)
	return c.Err()
}

// maxBudget is the largest integer that every JSON parser reads exactly.
const maxBudget = 1<<53 - 1

func (c *Checker) Budget(b api.Budget) {
	if b.MemoryBytes != nil {
		c.Between("budget.memory_bytes", *b.MemoryBytes, 0, maxBudget)
	}
	if b.OpsPerSecond != nil {
		c.Between("budget.ops_per_second", *b.OpsPerSecond, 0, maxBudget)
	}
}

// NewTeam returns what is wrong with the request, whatever the registry holds.
func NewTeam(n api.NewTeam) error {
	var c Checker
	c.Name("name", n.Name)
	c.Sentence("description", n.Description)
	c.Budget(n.Budget)
	return c.Err()
}
