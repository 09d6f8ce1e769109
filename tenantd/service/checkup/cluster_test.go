package checkup

import (
	"testing"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/survey"
)

func TestLentMemoryDoesNotMakeANodeNearlyFull(t *testing.T) {
	for _, c := range []struct {
		used, lent int64
		problem    bool
	}{{93, 0, true}, {93, 30, false}, {96, 30, true}} {
		var node survey.Member
		node.UsedBytes, node.MaxBytes = c.used, 100
		found := checkHeadroom("cluster/alpha", api.Cluster{LentBytes: c.lent}, survey.Deployment{Members: []survey.Member{node}})
		if (found[0].Severity == api.SeverityProblem) != c.problem {
			t.Errorf("with %d%% used and %d%% lent: %+v", c.used, c.lent, found)
		}
	}
}
