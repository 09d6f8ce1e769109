package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"example.com/leasehold/cmd/leasehold/manifest"
	"example.com/leasehold/tenantd/api"
)

type applyCommand struct {
	connection
	File        string `short:"f" required:"" predictor:"file" placeholder:"FILE" help:"The YAML file, or - for standard input."`
	DryRun      bool   `help:"Show the difference, and change nothing."`
	Prune       bool   `help:"Delete the tenants, with their keys, and the members that the file leaves out of the teams that it lists."`
	ShowSecrets bool   `help:"Print each new tenant's URL, which holds its secret. Not for output that is logged."`
}

// outcome is a step, and what came of it.
type outcome struct {
	manifest.Step
	Done bool   `json:"done"`
	URL  string `json:"url,omitempty"`
}

func (c *applyCommand) Run(ctx context.Context, s *session) error {
	if c.RetryKey+c.IfRevision != "" {
		return errors.New("apply is safe to repeat and checks revisions by itself, so it takes neither --retry-key nor --if-revision")
	}
	steps, err := c.plan(ctx, s)
	if faults, ok := errors.AsType[manifest.Problems](err); ok {
		return fmt.Errorf("%s\nnothing was changed", faults.In(c.File+":"))
	} else if err != nil {
		return err
	}
	outcomes, revisions := make([]outcome, len(steps)), map[string]string{}
	for i, step := range steps {
		if outcomes[i].Step = step; err == nil && !c.DryRun && step.Action != manifest.Keep {
			err = c.take(ctx, s, &outcomes[i], revisions)
		}
	}
	return errors.Join(err, s.print(api.Page[outcome]{Items: outcomes}, c.describe(outcomes, err != nil)...))
}

func (c *applyCommand) plan(ctx context.Context, s *session) ([]manifest.Step, error) {
	text, err := readUpTo(c.File, manifest.MaxBytes+1)
	if err != nil {
		return nil, err
	}
	file, err := manifest.Parse(text)
	if err != nil {
		return nil, err
	}
	registry, err := readRegistry(ctx, s, file.TeamsWithMembers())
	if err != nil {
		return nil, s.explain(err)
	}
	return file.Plan(registry, c.Prune)
}

// readRegistry returns the teams and the tenants that the caller sees, and the members of some teams.
func readRegistry(ctx context.Context, s *session, withMembers []string) (registry manifest.Registry, err error) {
	if registry.Teams, err = s.teams(ctx); err != nil {
		return registry, err
	}
	tenants, err := s.tenants(ctx, api.TenantFilter{})
	if err != nil {
		return registry, err
	}
	for _, t := range tenants {
		registry.Tenants = append(registry.Tenants, t.Tenant)
	}
	registry.Members = map[string][]api.Member{}
	for _, team := range withMembers {
		if !slices.ContainsFunc(registry.Teams, func(t api.Team) bool { return t.Name == team }) {
			continue
		}
		if registry.Members[team], err = s.members(ctx, team); err != nil {
			return registry, err
		}
	}
	return registry, nil
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = opened.Close() }()
		file = opened
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// take sends a step. revisions has what earlier steps have left, by path.
func (c *applyCommand) take(ctx context.Context, s *session, o *outcome, revisions map[string]string) error {
	var answer struct {
		Revision   string
		Credential struct{ URL string }
	}
	client := s.client.IfRevision(cmp.Or(revisions[o.Path], o.Revision))
	var err error
	switch o.Action {
	case manifest.Create:
		err = client.Do(ctx, http.MethodPost, o.Path, o.Body, &answer)
	case manifest.Update:
		err = client.Do(ctx, http.MethodPatch, o.Path, o.Body, &answer)
		revisions[o.Path] = answer.Revision
	default:
		err = client.Do(ctx, http.MethodDelete, o.Path, nil, nil)
	}
	if o.Done = err == nil; c.ShowSecrets {
		o.URL = answer.Credential.URL
	}
	if err != nil {
		if err = fmt.Errorf("%s %s %s: %w", o.Action, o.Kind, o.Name, s.explain(err)); o.Line > 0 {
			err = fmt.Errorf("%s:%d: %w", c.File, o.Line, err)
		}
	}
	return err
}

func (c *applyCommand) describe(outcomes []outcome, failed bool) (tables []table) {
	var steps, done int
	var hidden bool
	for _, o := range outcomes {
		headline := fmt.Sprintf("%s %s %s", o.Action, o.Kind, o.Name)
		if o.Action == manifest.Keep {
			tables = append(tables, sentence(headline+", which is not in the file; --prune would delete it"))
			continue
		}
		if steps++; o.Done {
			done++
		} else if failed {
			headline += " (not done)"
		}
		rows := sentence(headline)
		for _, change := range o.Changes {
			if o.Action == manifest.Update {
				change.After = cmp.Or(change.Before, "(none)") + " -> " + cmp.Or(change.After, "(none)")
			}
			rows = append(rows, row{"  " + change.Field, change.After})
		}
		if o.URL != "" {
			rows = append(rows, row{"  url", o.URL})
		}
		tables, hidden = append(tables, rows), hidden || o.Done && o.Action == manifest.Create && o.Kind == "tenant" && o.URL == ""
	}
	summary := sentence(fmt.Sprintf("Changes made: %d of %d.", done, steps))
	if steps == 0 {
		summary = sentence("There is nothing to change.")
	} else if c.DryRun {
		summary = sentence(fmt.Sprintf("Changes to make: %d. This was a dry run.", steps))
	}
	if hidden {
		summary = append(summary, row{"New tenants' secrets were not printed. Get one with: leasehold credentials create TENANT"})
	}
	return append(tables, summary)
}
