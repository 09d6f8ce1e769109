package migration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/migrate"
)

// wantAudited checks the tenant's entries after the two of its creation, oldest first, and returns the last.
func (n *tenant) wantAudited(want ...string) api.AuditEntry {
	n.t.Helper()
	entries := devtest.Must(n.stack.API.ListAudit(n.t.Context(), api.AuditFilter{Team: n.Team, Tenant: n.Name}, api.PageRequest{}))(n.t).Items
	var got []string
	for _, e := range slices.Backward(entries[:len(entries)-2]) {
		actor, _, _ := strings.Cut(e.Actor, "/")
		got = append(got, fmt.Sprint(actor, " ", strings.TrimPrefix(e.Action, "migration."), " ", e.Outcome))
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("the audit log has\n%q, want\n%q", got, want)
	}
	return entries[0]
}

func TestARepeatedStepSucceedsAndIsTakenAndAuditedOnce(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	n.fill(100)
	thrice := func(step string) {
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				if _, err := n.try(step); err != nil {
					t.Errorf("%s: %v", step, err)
				}
			})
		}
		both.Wait()
		n.step(step)
	}
	n.move("solo-2")
	n.refused("rollback", "in phase ready")
	thrice("switch")
	thrice("rollback")
	thrice("cancel")
	n.move("solo-2")
	n.step("switch")
	thrice("decommission")
	n.refused("cancel", "in phase done")
	n.wantAudited("admin create succeeded", "admin rollback refused", "admin switch succeeded", "admin tenant.move succeeded",
		"admin rollback succeeded", "admin tenant.move succeeded", "admin cancel succeeded",
		"admin create succeeded", "admin switch succeeded", "admin tenant.move succeeded", "admin decommission succeeded", "admin cancel refused")
	n.wantFilled(100)

	team := devtest.TeamClient(t, n.api, n.Team, "ci", api.RoleViewer)
	if text, err := team.Text(t.Context(), "/v1/audit?tenant="+n.Name); err != nil || strings.Contains(text, "migration") || !strings.Contains(text, "tenant.move") {
		t.Errorf("the team reads %s, %v", text, err)
	}
}

func TestAStepThatIsUnderWayGetsItsOutcomeHoweverItEnds(t *testing.T) {
	t.Parallel()
	stack := startTrapped(t, "solo-1", "solo-2")
	for _, c := range []struct {
		name, outcome, cause string
		meanwhile            func(*stage)
	}{
		{"cancelled", "failed", "ended first", func(s *stage) { _, _ = s.api.CancelMigration(s.t.Context(), s.id, api.Step{}) }},
		{"deleted", "failed", "tenant was deleted", func(s *stage) {
			_, err := s.api.DeleteTenant(s.t.Context(), s.Name)
			devtest.Check(s.t, err)
		}},
		{"killed", "failed", "it gave up", func(s *stage) { devtest.Check(s.t, s.target.cluster.Primaries()[0].Kill()) }},
	} {
		s := stageMigration(t, stack.Stack, "ready", "solo-1", "solo-2")
		stack.arm(t, migrate.StepChecked)
		answer := make(chan error, 1)
		go func() {
			_, err := s.api.SwitchMigration(t.Context(), s.id, api.Step{})
			answer <- err
		}()
		_, _, release := stack.await(t)
		s.wantAudited("admin create succeeded", "admin switch pending")
		c.meanwhile(s)
		release()
		wantRefusal(t, <-answer, http.StatusConflict)
		entries := devtest.Must(s.stack.API.ListAudit(t.Context(), api.AuditFilter{Tenant: s.Name}, api.PageRequest{}))(t).Items
		entries = slices.DeleteFunc(entries, func(e api.AuditEntry) bool { return e.Action != "migration.switch" })
		if len(entries) != 1 || string(entries[0].Outcome) != c.outcome || !strings.Contains(entries[0].Cause, c.cause) {
			t.Errorf("%s: the audit log has %+v", c.name, entries)
		}
	}
}

func TestARollbackToADeadSideIsAuditedAsRefused(t *testing.T) {
	t.Parallel()
	s := stageMigration(t, platform(t, "solo-1", "solo-2"), "switched", "solo-1", "solo-2")
	devtest.Check(t, s.source.cluster.Primaries()[0].Kill())
	s.until(func(m api.Migration) bool {
		return strings.Contains(m.Progress.Problem, "does not serve (cluster solo-1") && strings.Contains(m.Progress.Problem, "decommission "+s.id)
	})
	s.refused("rollback", "solo-1")
	last := s.wantAudited("admin create succeeded", "admin switch succeeded", "admin tenant.move succeeded", "admin rollback refused")
	if !strings.Contains(last.Cause, "solo-1") {
		t.Errorf("the cause is %q", last.Cause)
	}
}
