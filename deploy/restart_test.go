package deploy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

const nodePassword = "shared-by-all"

// await waits until the node's answer to a command has some text.
func (n shippedNode) await(t *testing.T, text string, command ...string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := n.ask(t, command...); !strings.Contains(got, text) {
			time.Sleep(50 * time.Millisecond) // Each question starts a process.
			return fmt.Errorf("%s on %s lacks %q: %s", command, n.Name(), text, got)
		}
		return nil
	})
}

func awaitText(t *testing.T, path, text string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got, _ := os.ReadFile(path); !strings.Contains(string(got), text) {
			return fmt.Errorf("%s lacks %q: %s", path, text, got)
		}
		return nil
	})
}

func (n shippedNode) record() string { return filepath.Join(n.folder, "replication") }

func (n shippedNode) editRecord(t *testing.T, old, replacement string) {
	t.Helper()
	edited := strings.Replace(textOf(t, n.record()), old, replacement, 1)
	devtest.Check(t, os.WriteFile(n.record()+".edited", []byte(edited), 0o600))
	devtest.Check(t, os.Rename(n.record()+".edited", n.record()))
}

// awaitCopies waits until the replicas follow primary, and all have its one key.
func awaitCopies(t *testing.T, primary shippedNode, replicas ...shippedNode) {
	t.Helper()
	primary.await(t, "keys=1,", "info", "keyspace")
	for _, replica := range replicas {
		replica.await(t, fmt.Sprintf("master_port:%d\r\nmaster_link_status:up", primary.port), "info", "replication")
		replica.await(t, "keys=1,", "info", "keyspace")
		awaitText(t, primary.record(), fmt.Sprint("attached 127.0.0.1 ", replica.port))
		awaitText(t, replica.record(), fmt.Sprint("role replica 127.0.0.1 ", primary.port))
	}
}

// startShard starts a standalone primary with one key, followed by its replicas.
func startShard(t *testing.T, host *devstack.Host, replicas int, options ...string) []shippedNode {
	t.Helper()
	password := writePassword(t, t.TempDir(), nodePassword)
	options = append(options, "--repl-diskless-sync-delay", "0")
	nodes := []shippedNode{startShippedNode(t, host, password, options...)}
	nodes[0].ask(t, "set", "greeting", "hello")
	for range replicas {
		nodes = append(nodes, startShippedNode(t, host, password, slices.Concat(options, []string{"--replicaof", "127.0.0.1", strconv.Itoa(nodes[0].port)})...))
	}
	awaitCopies(t, nodes[0], nodes[1:]...)
	return nodes
}

// crash kills nodes, and starts them all again at once. The result waits until they listen.
func crash(t *testing.T, nodes ...shippedNode) (listening func()) {
	t.Helper()
	for _, node := range nodes {
		devtest.Check(t, node.Kill())
	}
	var starts errgroup.Group
	for _, node := range nodes {
		starts.Go(func() error { return node.Restart(t.Context()) })
	}
	return func() {
		t.Helper()
		devtest.Check(t, starts.Wait())
	}
}

func TestARestartedStandalonePrimaryFollowsItsReplica(t *testing.T) {
	t.Parallel()
	files := devtest.Certificates(t)
	for name, options := range map[string][]string{
		"plain": nil,
		"TLS":   {"--tls-replication", "yes", "--tls-ca-cert-file", files.CAFile, "--tls-cert-file", files.CertFile, "--tls-key-file", files.KeyFile},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := startShard(t, devtest.Host(t), 1, options...)
			crash(t, nodes[0])()
			awaitCopies(t, nodes[1], nodes[0])
			// The roles are now the reverse of those on the command lines.
			crash(t, nodes[0])()
			awaitCopies(t, nodes[1], nodes[0])
			devtest.Check(t, nodes[1].Restart(t.Context()))
			awaitCopies(t, nodes[0], nodes[1])
		})
	}
}

func TestTheReplicaThatHasTheKeysIsChosenEvenIfItHadLostItsConnection(t *testing.T) {
	t.Parallel()
	nodes := startShard(t, devtest.Host(t), 2)
	for _, replica := range nodes[1:] {
		replica.ask(t, "config", "set", "primaryauth", "wrong")
	}
	nodes[0].ask(t, "client", "kill", "type", "replica")
	awaitText(t, nodes[0].record(), fmt.Sprint("detached 127.0.0.1 ", nodes[2].port))
	devtest.Check(t, nodes[0].Kill())
	crash(t, nodes[1])()
	nodes[2].ask(t, "config", "set", "primaryauth", nodePassword)
	crash(t, nodes[0])()
	awaitCopies(t, nodes[2], nodes[0])
	nodes[1].await(t, "keys=1,", "info", "keyspace")
}

func TestAPrimaryWaitsForASilentReplicaUntilItAnswersOrIsGivenUp(t *testing.T) {
	t.Parallel()
	nodes := startShard(t, devtest.Host(t), 1)
	devtest.Check(t, nodes[1].Pause())
	listening := crash(t, nodes[0])
	awaitText(t, nodes[0].LogPath(), "waiting for replica")
	devtest.Check(t, nodes[1].Resume())
	listening()
	awaitCopies(t, nodes[1], nodes[0])

	devtest.Check(t, nodes[0].Pause())
	listening = crash(t, nodes[1])
	awaitText(t, nodes[1].LogPath(), "if it is gone for good, remove its line")
	nodes[1].editRecord(t, fmt.Sprintln("attached 127.0.0.1", nodes[0].port), "")
	listening()
	nodes[1].await(t, "master", "role")
}

func TestStandaloneNodesThatRestartTogetherComeUpInTheirRoles(t *testing.T) {
	t.Parallel()
	nodes := startShard(t, devtest.Host(t), 1)
	crash(t, nodes[0])()
	awaitCopies(t, nodes[1], nodes[0])
	crash(t, nodes...)()
	nodes[1].await(t, "OK", "set", "greeting", "again")
	awaitCopies(t, nodes[1], nodes[0])
}

func TestARestartedPrimaryWaitsForItsSentinels(t *testing.T) {
	t.Parallel()
	host, shipped := devtest.Host(t), textOf(t, "valkey/valkey.conf")
	nodes := startShard(t, host, 1)
	port, err := host.ReservePorts(1)
	devtest.Check(t, err)
	conf := filepath.Join(host.Dir(), "sentinel.conf")
	devtest.Check(t, os.WriteFile(conf, fmt.Appendf(nil, "bind 127.0.0.1\nport %d\ndir %q\nsentinel monitor jobs 127.0.0.1 %d 1\n"+
		"sentinel auth-user jobs leasehold\nsentinel auth-pass jobs %s\nsentinel down-after-milliseconds jobs 600000\n",
		port, host.Dir(), nodes[0].port, nodePassword), 0o600))
	_, err = host.Run(t.Context(), devstack.Program{
		Name: "sentinel", Args: []string{programOf(t, tools.Valkey(), "valkey-server"), conf, "--sentinel"}, Ready: func(context.Context) error { return nil },
	})
	devtest.Check(t, err)
	nodes[1].await(t, "name=sentinel-", "client", "list")

	listening := crash(t, nodes[0])
	awaitText(t, nodes[0].LogPath(), "waiting for the Sentinels")
	nodes[1].await(t, "slave", "role")
	runProgram(t, nil, programOf(t, tools.Valkey(), "valkey-cli"), "-h", "127.0.0.1", "-p", strconv.Itoa(port), "sentinel", "set", "jobs", "down-after-milliseconds", "2000")
	listening()
	awaitCopies(t, nodes[1], nodes[0])
	if textOf(t, "valkey/valkey.conf") != shipped {
		t.Error("the Sentinel had valkey.conf rewritten")
	}
}

// startClusterMode starts a primary with one key, its replica, and other primaries with a slot each.
// They would take ten minutes to notice a failure by themselves.
func startClusterMode(t *testing.T, others int) []shippedNode {
	t.Helper()
	host, password := devtest.Host(t), writePassword(t, t.TempDir(), nodePassword)
	var nodes []shippedNode
	for i := range 2 + others {
		node := startShippedNode(t, host, password, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0", "--cluster-node-timeout", "600000")
		// Until the cluster has formed, nodes ping often. Otherwise one might not hear of another's slots for five minutes.
		node.await(t, "OK", "config", "set", "cluster-ping-interval", "100")
		node.ask(t, "cluster", "set-config-epoch", strconv.Itoa(i+1))
		if i >= 2 {
			node.ask(t, "cluster", "addslots", strconv.Itoa(i-2))
		}
		for _, other := range nodes {
			node.ask(t, "cluster", "meet", "127.0.0.1", strconv.Itoa(other.port), strconv.Itoa(other.port+1))
		}
		nodes = append(nodes, node)
	}
	nodes[0].ask(t, "cluster", "addslotsrange", strconv.Itoa(others), "16383")
	id := nodes[0].ask(t, "cluster", "myid")
	nodes[1].await(t, "OK", "cluster", "replicate", id)
	for _, node := range nodes {
		node.await(t, "cluster_slots_assigned:16384", "cluster", "info")
		node.await(t, "slave "+id, "cluster", "nodes")
	}
	for _, node := range nodes {
		node.await(t, "OK", "config", "set", "cluster-ping-interval", "0")
	}
	nodes[0].await(t, "OK", "set", "greeting", "hello")
	awaitCopies(t, nodes[0], nodes[1])
	return nodes
}

func TestARestartedPrimaryInClusterModeFollowsItsReplica(t *testing.T) {
	t.Parallel()
	for name, others := range map[string]int{"by election": 2, "with nobody left to vote": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := startClusterMode(t, others)
			crash(t, nodes[0])()
			awaitCopies(t, nodes[1], nodes[0])

			crash(t, nodes...)()
			nodes[1].await(t, "OK", "set", "greeting", "again")
			awaitCopies(t, nodes[1], nodes[0])
		})
	}
}

func TestRolesAreStillRecordedAfterThePasswordIsChanged(t *testing.T) {
	t.Parallel()
	const next = "the-next-one"
	nodes := startShard(t, devtest.Host(t), 1)
	for _, node := range nodes {
		node.ask(t, "acl", "setuser", "leasehold", ">"+next)
	}
	writePassword(t, filepath.Dir(nodes[0].passwordFile), next)
	for _, node := range nodes {
		node.ask(t, "config", "set", "primaryauth", next)
		node.ask(t, "acl", "setuser", "leasehold", "<"+nodePassword)
	}
	nodes[0].await(t, "OK", "failover")
	awaitCopies(t, nodes[1], nodes[0])
	crash(t, nodes[1])()
	awaitCopies(t, nodes[0], nodes[1])
}

// Behind NAT, or on a machine with several addresses, a replica's connection does not show where it listens.
func TestAReplicaInClusterModeIsFoundAtTheAddressThatItAnnounces(t *testing.T) {
	t.Parallel()
	closed, err := devtest.Host(t).ReservePorts(1)
	devtest.Check(t, err)
	nodes := startClusterMode(t, 2)
	nodes[1].ask(t, "config", "set", "replica-announce-port", strconv.Itoa(closed))
	nodes[0].ask(t, "client", "kill", "type", "replica")
	awaitText(t, nodes[0].record(), fmt.Sprint("attached 127.0.0.1 ", closed))
	devtest.Check(t, nodes[0].Kill())
	nodes[0].editRecord(t, fmt.Sprintln("detached 127.0.0.1", nodes[1].port), "")
	crash(t, nodes[0])()
	awaitCopies(t, nodes[1], nodes[0])
}

func TestAnEditedRecordIsReadWholeOrRefused(t *testing.T) {
	t.Parallel()
	nodes := startShard(t, devtest.Host(t), 1)
	devtest.Check(t, nodes[0].Kill())
	nodes[0].editRecord(t, "role primary\n", "")
	if err := nodes[0].Restart(t.Context()); err == nil {
		t.Fatal("a node started whose record has no role")
	}
	awaitText(t, nodes[0].LogPath(), "replication has no line that starts with role")

	text := fmt.Sprint("role primary\r\ncluster 0\r\n  attached 127.0.0.1 ", nodes[1].port)
	devtest.Check(t, os.WriteFile(nodes[0].record(), []byte(text), 0o600))
	crash(t, nodes[0])()
	awaitCopies(t, nodes[1], nodes[0])
}
