package cli

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"example.com/leasehold/tenantd/service"
)

type recoverCluster struct {
	Name  name `arg:"" predictor:"cluster" help:"The cluster."`
	Apply bool `help:"Do it. Without this the outcome is only shown."`
}

func (c *recoverCluster) Run(ctx context.Context, s *session) error {
	method, closing := http.MethodGet, "Nothing has been changed. Add --apply to recover the cluster."
	if c.Apply {
		method, closing = http.MethodPost, "The cluster is recovered."
	}
	return show(ctx, s, method, c.Name.under(clustersPath)+"/recovery", nil, func(r service.Recovery) []table {
		databases := table{{"DATABASE", "TENANT", "OUTCOME"}}
		for _, db := range r.Databases {
			databases = append(databases, row{strconv.Itoa(db.Number), db.Tenant, string(db.Outcome)})
		}
		for _, number := range r.Unclaimed {
			databases = append(databases, row{strconv.Itoa(number), "", "unclaimed"})
		}
		return []table{databases, sentence(closing)}
	})
}

func numbersText(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(number)
	}
	return strings.Join(texts, ",")
}
