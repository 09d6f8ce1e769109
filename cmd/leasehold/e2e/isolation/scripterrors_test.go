package isolation

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/keyhash"
)

func TestAScriptThatWritesAndThenImitatesANodesErrorRunsOnce(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		const key = "runs"
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		devtest.Check(t, err)
		t.Cleanup(func() { devtest.Check(t, listener.Close()) })

		// The gateway would dial no address but a node's in any case, so nodes are named too.
		holder := ours.Holder(t, key).Node
		targets := []string{listener.Addr().String()}
		for _, db := range ours.Databases() {
			targets = append(targets, db.Node.Addr)
		}
		messages := []string{"NOPERM a", "NOSCRIPT a", "LOADING a", "TRYAGAIN a", "CLUSTERDOWN a", "READONLY a", "BUSY a", "EXECABORT a"}
		for _, target := range targets {
			redirect := fmt.Sprint(keyhash.Slot([]byte(key)), " ", target)
			messages = append(messages, "MOVED "+redirect, "ASK "+redirect)
		}

		c, runs := ours.connect(t), 0
		for _, ending := range []string{"return {err=ARGV[1]}", "return redis.error_reply(ARGV[1])", "error({err=ARGV[1]})"} {
			source := "redis.call('incr', KEYS[1]) " + ending
			for _, message := range messages {
				for _, run := range [][]string{{"EVAL", source, "1", key, message}, {"EVALSHA", shaOf(source), "1", key, message}} {
					for _, send := range []func(*wire.Conn, []string, string){alone, inTransaction, inWatchedTransaction} {
						send(c, run, "-"+message+"...")
						runs++
						c.Want(strconv.Quote(strconv.Itoa(runs)), "GET", key)
					}
				}
			}
		}

		wantNoCallers(t, listener)
		for _, db := range ours.Placement.Databases {
			for _, node := range ours.stack.Cluster(db.Cluster).Primaries() {
				if list := connectionsOf(t, node, db.ReadWrite.Name); (list != "") != (node == holder) {
					t.Errorf("the key is on %s, and %s has these connections: %q", holder.Name(), node.Name(), list)
				}
			}
		}
	})
}

func alone(c *wire.Conn, run []string, want string) { c.Want(want, run...) }

func inTransaction(c *wire.Conn, run []string, want string) {
	c.Want("+OK", "MULTI")
	c.Want("+QUEUED", run...)
	c.Want("*["+want, "EXEC")
}

func inWatchedTransaction(c *wire.Conn, run []string, want string) {
	c.Want("+OK", "WATCH", run[3])
	inTransaction(c, run, want)
}

// wantNoCallers dials a listener, whose queue is in order, and expects to be first.
func wantNoCallers(t *testing.T, listener *net.TCPListener) {
	t.Helper()
	own := wire.Dial(t, listener.Addr().String())
	devtest.Check(t, listener.SetDeadline(time.Now().Add(30*time.Second)))
	first, err := listener.Accept()
	devtest.Check(t, err)
	if first.RemoteAddr().String() != own.LocalAddr().String() {
		t.Errorf("%s dialled the address that a script named", first.RemoteAddr())
	}
	devtest.Check(t, first.Close())
}

func connectionsOf(t *testing.T, node *devstack.Node, user string) string {
	t.Helper()
	list, err := node.Do(t.Context(), "CLIENT", "LIST", "USER", user).ToString()
	devtest.Check(t, err)
	return strings.TrimPrefix(list, "txt:")
}
