package devstack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/internal/engine"
)

// Node is one Valkey server. It saves no keys, so Restart loses them, and
// keeps its place in its cluster and the users in its ACL file.
type Node struct {
	*Process
	Addr string
	// ID is the node's name in cluster mode, and empty otherwise.
	ID string

	config nodeConfig
	dir    string

	mu      sync.Mutex
	clients map[int]valkey.Client // by database
}

type nodePorts struct{ client, bus int }

type nodeConfig struct {
	name string
	// server is the path of the program.
	server   string
	flags    []string
	hostname string
	ports    nodePorts
	settings Settings
	// users is what the node's ACL starts as.
	users string
	admin engine.Access
}

// StartPlainValkey starts a server with Valkey's own defaults and no password,
// to compare the gateway with.
func (h *Host) StartPlainValkey(ctx context.Context) (*Node, error) {
	bin, err := tools.Valkey().Find(ctx)
	if err != nil {
		return nil, err
	}
	port, err := h.ReservePorts(1)
	if err != nil {
		return nil, err
	}
	return h.startNode(ctx, nodeConfig{
		name: h.nextName("plain"), server: filepath.Join(bin, "valkey-server"),
		hostname: loopback, ports: nodePorts{client: port}, settings: plainSettings(port),
	})
}

func (h *Host) startNode(ctx context.Context, config nodeConfig) (*Node, error) {
	n := &Node{
		Addr: net.JoinHostPort(config.hostname, strconv.Itoa(config.ports.client)), config: config,
		dir: filepath.Join(h.dir, "valkey", config.name), clients: map[int]valkey.Client{},
	}
	if err := n.writeFiles(); err != nil {
		return nil, fmt.Errorf("prepare the folder of %s: %w", config.name, err)
	}
	h.hold(closerFunc(n.dropClients))
	var err error
	n.Process, err = h.Run(ctx, Program{
		Name: config.name,
		Args: append([]string{config.server, filepath.Join(n.dir, "valkey.conf")}, config.flags...),
		Ready: func(ctx context.Context) error {
			n.dropClients() // their connections went with the last run
			return n.Do(ctx, "PING").Error()
		},
		dir: n.dir,
		// There is nothing to save, and SIGTERM waits for replicas and scripts.
		stopSignal: syscall.SIGKILL,
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

// writeFiles keeps only the users of an earlier node of the same name.
func (n *Node) writeFiles() error {
	if err := errors.Join(os.MkdirAll(n.dir, 0o700), n.remove("nodes.conf"), n.remove("dump.rdb")); err != nil {
		return err
	}
	conf := n.config.settings.String()
	if n.config.settings["aclfile"] == "" {
		conf += n.config.users
	} else if _, err := os.Stat(filepath.Join(n.dir, aclFile)); errors.Is(err, fs.ErrNotExist) {
		if err := n.write(aclFile, n.config.users); err != nil {
			return err
		}
	}
	return n.write("valkey.conf", conf)
}

func (n *Node) write(name, text string) error {
	return os.WriteFile(filepath.Join(n.dir, name), []byte(text), 0o600)
}

func (n *Node) remove(name string) error { return os.RemoveAll(filepath.Join(n.dir, name)) }

// RestartEmpty restarts the node with no keys and none of the users that were
// added to it. It keeps its place in its cluster.
func (n *Node) RestartEmpty(ctx context.Context) error {
	if err := n.Kill(); err != nil {
		return err
	}
	if err := errors.Join(n.remove("dump.rdb"), n.write(aclFile, n.config.users)); err != nil {
		return fmt.Errorf("empty %s: %w", n.Name(), err)
	}
	return n.Restart(ctx)
}

// Client returns the admin's client for one of the node's databases. The Node
// closes it at a restart, and when the Host closes.
func (n *Node) Client(database int) (valkey.Client, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if client, ok := n.clients[database]; ok {
		return client, nil
	}
	access := n.config.admin
	access.Database = database
	client, err := access.Dial(n.Addr)
	if err != nil {
		return nil, err
	}
	n.clients[database] = client
	return client, nil
}

// Do runs a command as the admin in database 0.
func (n *Node) Do(ctx context.Context, command ...string) valkey.ValkeyResult {
	return n.DoIn(ctx, 0, command...)
}

// DoIn runs a command as the admin in the given database.
func (n *Node) DoIn(ctx context.Context, database int, command ...string) valkey.ValkeyResult {
	client, err := n.Client(database)
	if err != nil {
		return valkey.NewErrorResult(err)
	}
	return client.Do(ctx, client.B().Arbitrary(command...).Build())
}

// must runs a command whose reply matters only if it is an error.
func (n *Node) must(ctx context.Context, command ...string) error {
	if err := n.Do(ctx, command...).Error(); err != nil {
		return fmt.Errorf("%s on %s: %w", strings.Join(command, " "), n.Name(), err)
	}
	return nil
}

// expect checks that the reply to a command like INFO has the given line.
func (n *Node) expect(ctx context.Context, line string, command ...string) error {
	text, err := n.Do(ctx, command...).ToString()
	if err == nil && !strings.Contains(text, line+"\r\n") {
		err = fmt.Errorf("it lacks %s", line)
	}
	if err != nil {
		return fmt.Errorf("%s on %s: %w", strings.Join(command, " "), n.Name(), err)
	}
	return nil
}

// View returns the cluster as this node sees it.
func (n *Node) View(ctx context.Context) ([]engine.Node, error) {
	client, err := n.Client(0)
	if err != nil {
		return nil, err
	}
	return n.config.admin.ClusterNodes(ctx, client, n.Addr)
}

func (n *Node) dropClients() {
	n.mu.Lock()
	clients := n.clients
	n.clients = map[int]valkey.Client{}
	n.mu.Unlock()
	for _, client := range clients {
		client.Close()
	}
}

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}
