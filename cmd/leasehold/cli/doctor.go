package cli

import (
	"context"
	"errors"
	"slices"

	"example.com/leasehold/tenantd/api"
)

type doctorCommand struct {
	connection
	Strict bool `help:"Fail on a warning too."`
}

func (c *doctorCommand) Run(ctx context.Context, s *session) error {
	found, err := s.client.CheckInstallation(ctx)
	if err != nil {
		return s.explain(err)
	}
	if err := s.print(found, tabulate(row{"RESULT", "SUBJECT", "CHECK", "DETAIL"}, found.Items, func(f api.Finding) row {
		return row{string(f.Severity), f.Subject, f.Check, f.Detail}
	})); err != nil {
		return err
	}
	if slices.ContainsFunc(found.Items, func(f api.Finding) bool {
		return f.Severity == api.SeverityProblem || c.Strict && f.Severity == api.SeverityWarning
	}) {
		return errors.New("the installation needs attention")
	}
	return nil
}
