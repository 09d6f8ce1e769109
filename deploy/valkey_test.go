package deploy

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

// shippedNode is a Valkey that start-node.sh has started.
type shippedNode struct {
	*devstack.Process
	folder, passwordFile string
	port                 int
}

// pathWith returns a PATH on which Valkey's programs come first, and then those in folders.
func pathWith(t *testing.T, folders ...string) string {
	valkey := filepath.Dir(programOf(t, tools.Valkey(), "valkey-server"))
	return "PATH=" + strings.Join(slices.Concat([]string{valkey}, folders, []string{os.Getenv("PATH")}), ":")
}

// startShippedNode puts the node on loopback, whatever the options say.
func startShippedNode(t *testing.T, host *devstack.Host, passwordFile string, options ...string) shippedNode {
	t.Helper()
	port, err := host.ReservePorts(2)
	devtest.Check(t, err)
	node := shippedNode{folder: filepath.Join(host.Dir(), fmt.Sprint("node-", port)), passwordFile: passwordFile, port: port}
	devtest.Check(t, os.Mkdir(node.folder, 0o700))
	ports := []string{"--port", strconv.Itoa(port)}
	if slices.Contains(options, "--tls-replication") {
		ports = []string{"--port", "0", "--tls-port", strconv.Itoa(port)}
	}
	node.Process, err = host.Run(t.Context(), devstack.Program{
		Name: filepath.Base(node.folder),
		Args: slices.Concat([]string{"/bin/sh", "valkey/start-node.sh", node.folder, passwordFile}, options, ports,
			[]string{"--bind", "127.0.0.1", "--cluster-port", strconv.Itoa(port + 1)}),
		Env: []string{pathWith(t)},
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(node.folder, "node.sock"))
			if err != nil {
				return err
			}
			return conn.Close()
		},
	})
	devtest.Check(t, err)
	return node
}

// ask runs a command as the user leasehold.
func (n shippedNode) ask(t *testing.T, command ...string) string {
	t.Helper()
	password := "VALKEYCLI_AUTH=" + strings.TrimSpace(textOf(t, n.passwordFile))
	cli := []string{programOf(t, tools.Valkey(), "valkey-cli"), "-s", filepath.Join(n.folder, "node.sock"), "--user", "leasehold"}
	return strings.TrimSpace(runProgram(t, []string{password}, append(cli, command...)...))
}

func writePassword(t *testing.T, folder, password string) string {
	t.Helper()
	path := filepath.Join(folder, "password")
	devtest.Check(t, os.WriteFile(path, []byte(password), 0o600))
	return path
}

func TestARestartKeepsSavedUsersAndTakesANewPassword(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	node := startShippedNode(t, devtest.Host(t), writePassword(t, folder, "the-first-password\n"))
	node.ask(t, "acl", "setuser", "lh-tenant", "on", ">its-own")
	node.ask(t, "acl", "save")
	writePassword(t, folder, "the+second/password=")
	devtest.Check(t, node.Restart(t.Context()))
	if got := node.ask(t, "acl", "users"); got != "default\nleasehold\nlh-tenant\nrole-recorder" {
		t.Errorf("the users are %q", got)
	}
	if got := node.ask(t, "auth", "leasehold", "the-first-password"); !strings.Contains(got, "WRONGPASS") {
		t.Errorf("the old password got %q", got)
	}
}

func TestAReplicaSyncsAndLeavesNoKeysOnDisk(t *testing.T) {
	t.Parallel()
	host, password := devtest.Host(t), writePassword(t, t.TempDir(), "shared-by-both")
	primary := startShippedNode(t, host, password, "--repl-diskless-sync-delay", "0")
	primary.ask(t, "set", "greeting", "hello")
	replica := startShippedNode(t, host, password, "--replicaof", "127.0.0.1", strconv.Itoa(primary.port))
	devtest.Eventually(t, func() error {
		if got := replica.ask(t, "get", "greeting"); got != "hello" {
			return fmt.Errorf("the replica has %q", got)
		}
		return nil
	})
	for _, node := range []shippedNode{replica, primary} {
		devtest.Check(t, node.Stop())
		if files, err := filepath.Glob(filepath.Join(node.folder, "*.rdb")); err != nil || len(files) > 0 {
			t.Errorf("the folder has %v (%v)", files, err)
		}
	}
}

func TestANodeNeverLoadsADump(t *testing.T) {
	t.Parallel()
	for _, options := range [][]string{nil, {"--dbfilename", "other.rdb", "--dir", t.TempDir()}} {
		node := startShippedNode(t, devtest.Host(t), writePassword(t, t.TempDir(), "secret"), options...)
		node.ask(t, "set", "deleted", "tenant")
		if got := node.ask(t, "save"); got != "OK" {
			t.Fatalf("SAVE gave %q", got)
		}
		devtest.Check(t, node.Restart(t.Context()))
		if got := node.ask(t, "dbsize"); got != "0" {
			t.Errorf("with %q, DBSIZE is %s", options, got)
		}
	}
}

func TestANodeDoesNotStartWithoutAUsablePassword(t *testing.T) {
	t.Parallel()
	// With port 0, a node that did get past the check would listen nowhere, and exit.
	for _, password := range []string{"", "\n", "two\nlines", `a "quote`} {
		folder := t.TempDir()
		output, err := tryProgram(t, []string{pathWith(t)}, "sh", "valkey/start-node.sh", folder, writePassword(t, folder, password), "--port", "0")
		if err == nil || !strings.Contains(output, "openssl rand") {
			t.Errorf("%q: got %v and %q", password, err, output)
		}
	}
}

func TestASecondNodeIsRefusedTheFolderOfOneThatRuns(t *testing.T) {
	t.Parallel()
	node := startShippedNode(t, devtest.Host(t), writePassword(t, t.TempDir(), "the-first-password"))
	users := textOf(t, filepath.Join(node.folder, "users.acl"))
	wantRefusal := func(state string) {
		// The unknown option ends a server that should not have been started.
		env := []string{pathWith(t), "VALKEYCLI_AUTH=exported", "REDISCLI_AUTH=exported"}
		output, err := tryProgram(t, env, "sh", "valkey/start-node.sh", node.folder, writePassword(t, t.TempDir(), "another"), "--port", "0", "--no-such-option")
		if err == nil || !strings.Contains(output, "a node is already running") {
			t.Errorf("beside a node that is %s, got %v and %q", state, err, output)
		}
	}
	wantRefusal("answering")
	devtest.Check(t, node.Pause())
	wantRefusal("frozen")
	devtest.Check(t, node.Resume())
	if textOf(t, filepath.Join(node.folder, "users.acl")) != users || node.ask(t, "ping") != "PONG" {
		t.Error("the running node has lost its users or its socket")
	}
}
