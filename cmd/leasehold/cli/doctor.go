package cli

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"example.com/leasehold/tenantd/service"
)

type doctorCommand struct {
	connection
	Strict bool `help:"Fail on a warning too."`
}

func (c *doctorCommand) Run(ctx context.Context, s *session) error {
	var found service.Page[service.Finding]
	if err := s.call(ctx, http.MethodGet, "/v1/checkup", nil, &found); err != nil {
		return err
	}
	if err := s.print(found, tabulate(row{"RESULT", "SUBJECT", "CHECK", "DETAIL"}, found.Items, func(f service.Finding) row {
		return row{string(f.Severity), f.Subject, f.Check, f.Detail}
	})); err != nil {
		return err
	}
	if slices.ContainsFunc(found.Items, func(f service.Finding) bool {
		return f.Severity == service.Problem || c.Strict && f.Severity == service.Warning
	}) {
		return errors.New("the installation needs attention")
	}
	return nil
}
