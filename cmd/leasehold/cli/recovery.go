package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/tenantd/api"
)

// applying is the flag by which a recovery is carried out.
type applying struct {
	Apply bool `help:"Do it. Without this the outcome is only shown."`
}

func (a applying) tables(r api.Recovery) (tables []table) {
	if len(r.Witnesses) > 0 {
		witnesses := table{{"WITNESS", "LAST WRITE SEEN"}}
		for _, w := range r.Witnesses {
			witnesses = append(witnesses, row{w.Source, w.SeenAt.Format(time.RFC3339)})
		}
		tables = append(tables, witnesses)
	}
	if len(r.Steps) > 0 {
		steps := table{{"ACTION", "SUBJECT", "TEAM", "REASON"}}
		for _, step := range r.Steps {
			steps = append(steps, row{string(step.Action), step.Subject, step.Team, step.Reason})
		}
		tables = append(tables, steps)
	}
	if len(r.Silent) > 0 {
		tables = append(tables, sentence("These nodes do not answer, and may know of more: "+strings.Join(r.Silent, ", ")+"."))
	}
	if a.Apply {
		return append(tables, sentence("The registry is recovered."))
	}
	return append(tables, sentence("Nothing has been changed. Add --apply to recover the registry. Whatever is not named above stays as it is."))
}

type recoverCommand struct {
	connection
	applying
}

func (c *recoverCommand) Run(ctx context.Context, s *session) error {
	take := s.client.PlanRecovery
	if c.Apply {
		take = s.client.Recover
	}
	recovery, err := take(ctx)
	return show(s, recovery, err, c.tables)
}

type recoverCluster struct {
	Name name `arg:"" predictor:"cluster" help:"The cluster."`
	applying
}

func (c *recoverCluster) Run(ctx context.Context, s *session) error {
	take := s.client.PlanClusterRecovery
	if c.Apply {
		take = s.client.RecoverCluster
	}
	recovery, err := take(ctx, string(c.Name))
	return show(s, recovery, err, func(r api.ClusterRecovery) []table {
		databases := table{{"DATABASE", "TENANT", "OUTCOME"}}
		for _, db := range r.Databases {
			databases = append(databases, row{strconv.Itoa(db.Number), db.Tenant, string(db.Outcome)})
		}
		for _, number := range r.Unclaimed {
			databases = append(databases, row{strconv.Itoa(number), "", "unclaimed"})
		}
		return append([]table{databases}, c.tables(r.Recovery)...)
	})
}

func numbersText(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(number)
	}
	return strings.Join(texts, ",")
}
