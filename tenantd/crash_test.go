package tenantd_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
)

// With stepVariable set, the test binary is a tenantd that can be held at that
// step. It takes its address, registry and trap folder from its arguments.
const stepVariable = "LEASEHOLD_TEST_STEP"

// runUntilStep serves until it is killed. While the file "armed" exists,
// whatever reaches the step creates the file "reached" and waits there. It
// creates "passed" as it goes on.
func runUntilStep(step string) {
	addr, url, folder := os.Args[1], os.Args[2], os.Args[3]
	hook := func(reached provision.Step) {
		if string(reached) != step || !exists(folder+"/armed") {
			return
		}
		_ = os.WriteFile(folder+"/reached", nil, 0o600) // the test fails without it
		for range time.Tick(5 * time.Millisecond) {
			if !exists(folder + "/armed") {
				break
			}
		}
		_ = os.WriteFile(folder+"/passed", nil, 0o600)
	}
	listener, err := net.Listen("tcp", addr)
	if err == nil {
		err = tenantd.Run(context.Background(), listener, withDefaults(tenantd.Config{PostgresURL: url, Hook: hook}))
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// victim is a tenantd in a process of its own.
type victim struct {
	*daemon
	process *devstack.Process
	folder  string
}

func startVictim(t *testing.T, step provision.Step, clusters ...deployment) victim {
	t.Helper()
	url, host := devtest.Registry(t), devtest.Host(t)
	port, err := host.ReservePorts(1)
	devtest.Check(t, err)
	d := &daemon{Client: api.Client{URL: "http://" + devstack.Addr(port), Token: adminToken}, t: t, config: tenantd.Config{PostgresURL: url}}
	self, err := os.Executable()
	devtest.Check(t, err)
	process, err := host.Run(t.Context(), devstack.Program{
		Name: "tenantd", Args: []string{self, devstack.Addr(port), url, host.Dir()},
		Env: []string{stepVariable + "=" + string(step)}, Ready: d.Ready,
	})
	devtest.Check(t, err)
	d.prepare(clusters...)
	return victim{d, process, host.Dir()}
}

// hold sends a request, and returns once the process has reached its step.
func (v victim) hold(method, path string, body any) (answer <-chan error) {
	v.t.Helper()
	devtest.Check(v.t, os.WriteFile(v.folder+"/armed", nil, 0o600))
	answered := make(chan error, 1)
	go func() { answered <- v.Do(v.t.Context(), method, path, body, nil) }()
	v.await("reached")
	return answered
}

func (v victim) release() {
	v.t.Helper()
	devtest.Check(v.t, os.Remove(v.folder+"/armed"))
	v.await("passed")
}

func (v victim) await(file string) {
	v.t.Helper()
	devtest.Eventually(v.t, func() error { _, err := os.Stat(v.folder + "/" + file); return err })
}

func (v victim) crashDuring(method, path string, body any) {
	v.t.Helper()
	v.hold(method, path, body)
	devtest.Check(v.t, v.process.Kill())
}

func TestCreateFinishesAfterACrashAtAnyStep(t *testing.T) {
	for _, step := range []provision.Step{
		provision.StepReserved, provision.StepGranting, provision.StepGranted, provision.StepVerified, provision.StepReady,
	} {
		t.Run(string(step), func(t *testing.T) {
			clusters := []deployment{alpha(t), beta(t)}
			v := startVictim(t, step, clusters...)
			v.crashDuring(http.MethodPost, "/v1/tenants", sharded("cart", "alpha", "beta"))

			d := v.peer()
			devtest.Eventually(t, func() error {
				if _, ok := findTenant(d.snapshot(), "cart"); !ok {
					return errors.New("the tenant is not served")
				}
				return nil
			})
			for i, db := range d.served("cart").Placement.Databases {
				devtest.Check(t, canSignIn(db, clusters[i].Nodes()...))
			}
			devtest.Equal(t, "reserved", d.cluster("alpha").ReservedBytes+d.cluster("beta").ReservedBytes, 64*mib)
		})
	}
}

func TestDeleteFinishesAfterACrashAtAnyStep(t *testing.T) {
	for _, step := range []provision.Step{
		provision.StepRetired, provision.StepRevoked, provision.StepWiping, provision.StepWiped, provision.StepFreed,
	} {
		t.Run(string(step), func(t *testing.T) {
			clusters := []deployment{alpha(t), beta(t)}
			v := startVictim(t, step, clusters...)
			tenant := v.create(sharded("cart", "alpha", "beta"))
			for i, db := range tenant.Placement.Databases {
				fill(t, clusters[i], db.Number)
			}
			ledger := tenant.ID.LedgerPrefix() + "usage"
			run(t, owner(t, clusters[0], ledger), snapshot.LedgerDatabase, "SET", ledger, "1")
			v.crashDuring(http.MethodDelete, "/v1/tenants/cart", nil)

			d := v.peer()
			d.awaitGone("cart")
			for i, db := range tenant.Placement.Databases {
				checkVacated(t, db, clusters[i].Nodes()...)
				devtest.Equal(t, "tenants on "+db.Cluster, d.cluster(db.Cluster).Tenants, 0)
			}
			devtest.Equal(t, "ledger keys", keyCount(t, snapshot.LedgerDatabase, clusters[0].Nodes()...), 0)
		})
	}
}

func TestTenantIsServedOnlyOnceItsUsersExist(t *testing.T) {
	t.Parallel()
	v := startVictim(t, provision.StepGranting, solo(t, devstack.ClusterOptions{}))
	answer := v.hold(http.MethodPost, "/v1/tenants", single("cart"))

	var tenant api.Tenant
	v.must(http.MethodGet, "/v1/tenants/cart", nil, &tenant)
	devtest.Equal(t, "state", tenant.State, api.TenantCreating)
	devtest.Equal(t, "tenants served", len(v.snapshot().Tenants), 0)
	v.release()
	devtest.Check(t, <-answer)
	v.served("cart")
}

func TestPausedTenantdCannotHarmTheNextTenantOfADatabase(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	node := c.Nodes()[0]
	for _, step := range []provision.Step{provision.StepGranting, provision.StepWiping} {
		v := startVictim(t, step, c)
		db := v.create(single("old")).Placement.Databases[0]
		fill(t, c, db.Number)
		if step == provision.StepGranting {
			v.hold(http.MethodPatch, "/v1/tenants/old", raw(`{"policy": {"scripts": false}}`))
		} else {
			v.hold(http.MethodDelete, "/v1/tenants/old", nil)
		}
		worker := slices.DeleteFunc(backendUsers(t, node), func(name string) bool { return !strings.Contains(name, "-worker-") })
		devtest.Check(t, v.process.Pause())

		d := v.peer()
		if step == provision.StepGranting {
			d.remove("old", "deleted")
		}
		d.awaitGone("old")
		devtest.Equal(t, "database", d.create(single("new")).Placement.Databases[0].Number, db.Number)
		fill(t, c, db.Number)
		if slices.Contains(backendUsers(t, node), worker[0]) {
			t.Error("the last term's worker still exists")
		}
		writes := devtest.Calls(t, "acl|setuser", node)

		devtest.Check(t, v.process.Resume())
		v.release()
		awaitCalls(t, node, "acl|users", 3)
		devtest.Equal(t, "users written", devtest.Calls(t, "acl|setuser", node), writes)
		devtest.Equal(t, "the new tenant's keys", keyCount(t, db.Number, node), 4000)
		checkRevoked(t, db, node)

		d.remove("new", "deleted")
		d.must(http.MethodDelete, "/v1/clusters/solo", nil, nil)
	}
}

// A keeper hears late that its cluster is deleted. The test writes in its place, as its worker, until it is shut out.
func TestKeeperLeavesNothingOnADeletedCluster(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	node, d := c.Nodes()[0], start(t, tenantd.Config{}, c)
	workers := slices.DeleteFunc(backendUsers(t, node), func(name string) bool { return !strings.Contains(name, "-worker-") })
	worker := snapshot.User{Name: workers[0], Password: "the test's"}
	run(t, node, 0, "ACL", "SETUSER", worker.Name, ">"+worker.Password)
	client, err := engine.Access{User: worker}.Dial(node.Addr)
	devtest.Check(t, err)
	defer client.Close()

	prefix, _, _ := strings.Cut(worker.Name, "worker-")
	library := "#!lua name=" + strings.ReplaceAll(prefix, "-", "_") + "owners\nserver.register_function('f', function() end)"
	write := func(i int) error {
		return errors.Join(
			client.Do(t.Context(), client.B().FunctionLoad().Replace().FunctionCode(library).Build()).Error(),
			client.Do(t.Context(), client.B().AclSetuser().Username(prefix+"run-"+strconv.Itoa(i)).Build()).Error())
	}
	devtest.Check(t, write(0))
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 1; i < 10_000; i++ {
			if write(i) != nil {
				return
			}
		}
	})
	d.must(http.MethodDelete, "/v1/clusters/solo", nil, nil)
	writing.Wait()

	libraries, err := run(t, node, 0, "FUNCTION", "LIST").ToArray()
	devtest.Check(t, err)
	devtest.Equal(t, "libraries left on the node", len(libraries), 0)
	devtest.Equal(t, "users left on the node", strings.Join(backendUsers(t, node), " "), "")
}
