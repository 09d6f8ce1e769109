package tenantd_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

type deployment = *devstack.Cluster

var sharedClusters = map[string]deployment{}

// alpha has three primaries, each with a replica. Tests that use it must not
// be parallel or harm its nodes.
func alpha(t *testing.T) deployment {
	return shared(t, devstack.ClusterOptions{Name: "alpha", Replicas: 1})
}

// beta has one primary, in cluster mode, and is shared like alpha.
func beta(t *testing.T) deployment {
	return shared(t, devstack.ClusterOptions{Name: "beta", Primaries: 1})
}

func shared(t *testing.T, options devstack.ClusterOptions) deployment {
	t.Helper()
	c := sharedClusters[options.Name]
	if c == nil {
		var err error
		c, err = devtest.SharedHost(t).StartCluster(context.Background(), options)
		devtest.Check(t, err)
		sharedClusters[options.Name] = c
	}
	for _, node := range c.Nodes() {
		for _, name := range backendUsers(t, node) {
			run(t, node, 0, "ACL", "DELUSER", name)
		}
	}
	for _, node := range c.Primaries() {
		run(t, node, 0, "FLUSHALL")
	}
	return c
}

// solo starts a standalone cluster for one test.
func solo(t *testing.T, options devstack.ClusterOptions) deployment {
	t.Helper()
	options.Kind = snapshot.KindStandalone
	if options.Name == "" {
		options.Name = "solo"
	}
	return devtest.Cluster(t, options)
}

func run(t *testing.T, node *devstack.Node, database int, command ...string) valkey.ValkeyResult {
	t.Helper()
	result := node.DoIn(t.Context(), database, command...)
	devtest.Check(t, result.Error())
	return result
}

func backendUsers(t *testing.T, node *devstack.Node) []string {
	t.Helper()
	names, err := node.Do(t.Context(), "ACL", "USERS").AsStrSlice()
	devtest.Check(t, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "lh-") })
}

func usersOf(db snapshot.Database) []snapshot.User {
	return []snapshot.User{db.ReadWrite, db.ReadOnly, db.Housekeeping}
}

// canSignIn checks that each of a database's users can select it on each node.
func canSignIn(db snapshot.Database, nodes ...*devstack.Node) error {
	for _, node := range nodes {
		for _, user := range usersOf(db) {
			client, err := engine.Access{User: user, Database: db.Number}.Dial(node.Addr)
			if err != nil {
				return err
			}
			client.Close()
		}
	}
	return nil
}

// signIn returns a way to run commands on a node as a backend user.
func signIn(t *testing.T, node *devstack.Node, user snapshot.User, database int) func(command ...string) error {
	t.Helper()
	client, err := engine.Access{User: user, Database: database}.Dial(node.Addr)
	devtest.Check(t, err)
	t.Cleanup(client.Close)
	return func(command ...string) error {
		return client.Do(t.Context(), client.B().Arbitrary(command[0]).Args(command[1:]...).Build()).Error()
	}
}

func owner(t *testing.T, c deployment, key string) *devstack.Node {
	t.Helper()
	if c.Kind == snapshot.KindStandalone {
		return c.Primaries()[0]
	}
	node, err := c.Owner(t.Context(), keyhash.Slot(keyhash.Tag([]byte(key))))
	devtest.Check(t, err)
	return node
}

// fill writes more keys than one SCAN returns, under several hash tags.
func fill(t *testing.T, c deployment, database int) {
	t.Helper()
	for tag := range 8 {
		key := fmt.Sprintf("{%d}", tag)
		command := []string{"MSET"}
		for i := range 500 {
			command = append(command, key+strconv.Itoa(i), "value")
		}
		run(t, owner(t, c, key), database, command...)
	}
}

func keyCount(t *testing.T, database int, nodes ...*devstack.Node) (total int64) {
	t.Helper()
	for _, node := range nodes {
		count, err := node.DoIn(t.Context(), database, "DBSIZE").AsInt64()
		devtest.Check(t, err)
		total += count
	}
	return total
}

// checkVacated checks that nodes have neither a database's keys nor its users.
func checkVacated(t *testing.T, db snapshot.Database, nodes ...*devstack.Node) {
	t.Helper()
	devtest.Equal(t, "keys left", keyCount(t, db.Number, nodes...), 0)
	checkRevoked(t, db, nodes...)
}

func checkRevoked(t *testing.T, db snapshot.Database, nodes ...*devstack.Node) {
	t.Helper()
	for _, node := range nodes {
		names := backendUsers(t, node)
		for _, user := range usersOf(db) {
			if slices.Contains(names, user.Name) {
				t.Errorf("%s still has user %s", node.Addr, user.Name)
			}
		}
	}
}

// awaitCalls waits until a node has run a command some more times.
func awaitCalls(t *testing.T, node *devstack.Node, command string, more int) {
	t.Helper()
	want := devtest.Calls(t, command, node) + more
	devtest.Eventually(t, func() error {
		if got := devtest.Calls(t, command, node); got < want {
			return fmt.Errorf("%s ran %d times of %d", command, got, want)
		}
		return nil
	})
}
