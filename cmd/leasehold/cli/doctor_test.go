package cli_test

import (
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestDoctorNamesEachFaultOfALiveInstallation(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone, MaxMemory: 128 << 20}}})
	tenant := devtest.Tenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{MemoryBytes: new(int64(8 << 20))}})
	s, node := shell{t: t, api: stack.API}, stack.Clusters[0].Nodes()[0]
	on := func(command string) {
		t.Helper()
		devtest.Check(t, node.Do(t.Context(), strings.Fields(command)...).Error())
	}
	ailing := func(line string, words ...string) {
		t.Helper()
		stdout, stderr, ok := s.run(line)
		if mentions(t, stdout, words...); ok || !strings.Contains(stderr, "needs attention") {
			t.Errorf("%s: succeeded: %t, and printed %q", line, ok, stderr)
		}
	}
	if devtest.Unpatched(t, node) {
		advisory := []string{"warning cluster/solo version " + node.Addr + ": Valkey 9.", "known memory-safety faults"}
		s.prints("doctor", advisory...)
		ailing("doctor --strict", advisory...)
	} else {
		s.prints("doctor --strict")
	}
	if stdout, _, _ := s.run("doctor"); strings.Count(stdout, "warning") != strings.Count(stdout, "memory-safety") {
		t.Errorf("a healthy installation has warnings:\n%s", stdout)
	}
	s.prints("doctor", "ok cluster/solo engine", "ok cluster/solo users each node that answers has all 4", "ok cluster/solo headroom", "ok pool/default gateways 2 connected")

	on("CONFIG SET busy-reply-threshold 5000")
	devtest.Check(t, stack.Gateways[1].Pause())
	s.prints("tenants update " + tenant.Name + " --memory 86MiB")
	warnings := []string{"warning cluster/solo engine " + node.Addr + ": busy-reply-threshold", "warning cluster/solo headroom 86 MiB of", "warning pool/default gateways", stack.Gateways[1].Addr}
	s.prints("doctor", warnings...)
	ailing("doctor --strict", warnings...)
	devtest.Check(t, stack.Gateways[1].Kill())

	// With its workers gone and no way to make another, tenantd cannot restore the users.
	users, err := node.Do(t.Context(), "ACL", "USERS").AsStrSlice()
	devtest.Check(t, err)
	on("ACL SETUSER " + stack.Clusters[0].Admin.Name + " -acl|setuser")
	for _, suffix := range []string{"-worker-", "-ro"} {
		for _, user := range users {
			if strings.Contains(user, suffix) {
				on("ACL DELUSER " + user)
			}
		}
	}
	on("CONFIG SET maxmemory-policy allkeys-lru")
	on("CONFIG SET maxmemory 1mb")
	devtest.Check(t, stack.Gateways[0].Stop())
	ailing("doctor", "maxmemory-policy is \"allkeys-lru\"", "may not run ACL SETUSER", "problem cluster/solo users "+node.Addr+" lacks 1 of 4",
		"problem cluster/solo headroom "+node.Addr+" uses", "problem pool/default gateways it has tenants (1), and no gateway")

	devtest.Check(t, node.Kill())
	ailing("doctor --json", `"severity": "problem"`, node.Addr+": cannot be reached")
}

func TestDoctorNamesAReplicaThatAnswersButDoesNotFollow(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "alpha", Primaries: 1, Replicas: 1}}})
	s, replica := shell{t: t, api: stack.API}, stack.Clusters[0].Nodes()[1]
	s.prints("doctor", "ok cluster/alpha engine")
	devtest.Check(t, replica.Do(t.Context(), "CONFIG", "SET", "primaryauth", "wrong").Error())
	devtest.Check(t, replica.Do(t.Context(), "CLIENT", "KILL", "TYPE", "primary").Error())
	s.prints("doctor", "warning cluster/alpha engine "+replica.Addr+" does not follow its primary")
}
