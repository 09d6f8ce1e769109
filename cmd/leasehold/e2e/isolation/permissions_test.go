package isolation

import (
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/command/example"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func shaOf(source string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(source))) }

func TestAReadOnlyCredentialWritesNothingEvenFromAScript(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		const prefix = "{k}"
		writer := ours.connect(t)
		succeed(t, writer, example.Seed(prefix)...)
		before := contents(t, writer)

		credential, err := ours.stack.API.CreateCredential(t.Context(), ours.Name, api.NewCredential{ReadOnly: true})
		devtest.Check(t, err)
		reader := wire.SignIn(t, ours.stack.Gateways[0].Addr, credential, ours.protocol)
		reader.Want(`"a"`, inLua(prefix, []string{"GET", prefix + "stringa"})...)

		for _, spec := range command.Commands().All() {
			if !spec.Offered() || !spec.NeedsWriteAccess() {
				continue
			}
			request := ours.maker(prefix).Request(spec.Name)
			reader.Want("-NOPERM this credential is read-only...", request...)
			denied := "-ERR ACL failure in script..."
			if spec.Scripting() || spec.Name == "config|set" {
				denied = "-ERR This Valkey command is not allowed from script..."
			}
			reader.Want(denied, inLua(prefix, request)...)
			reader.Want("+OK", "MULTI")
			reader.Want("+QUEUED", inLua(prefix, request)...)
			reader.Want("*["+denied, "EXEC")
		}
		wantContents(t, writer, before)
	})
}

func TestTurningScriptsOffHoldsInTheGatewayAndInTheEngine(t *testing.T) {
	everyWay(t, func(t *testing.T, ours *tenant) {
		const source = "return 1"
		runs := [][]string{{"EVAL", source, "0"}, {"EVAL_RO", source, "0"}, {"EVALSHA", shaOf(source), "0"}, {"EVALSHA_RO", shaOf(source), "0"}}
		c := ours.connect(t)
		conns := append(ours.backendConns(t), c)
		want := func(reply string) {
			t.Helper()
			devtest.Eventually(t, func() error {
				for _, conn := range conns {
					for _, run := range runs {
						if got := conn.Do(run...); !strings.HasPrefix(got.String(), reply) {
							return fmt.Errorf("%q on %s: got %s, want %s", run, conn.RemoteAddr(), got, reply)
						}
					}
				}
				return nil
			})
		}
		turn := func(on bool) {
			t.Helper()
			_, err := ours.stack.API.UpdateTenant(t.Context(), ours.Name, api.TenantPatch{Policy: api.PolicyPatch{Scripts: &on}})
			devtest.Check(t, err)
		}

		want(":1")
		turn(false)
		want("-NOPERM")
		c.Want("-NOPERM scripts are off...", "SCRIPT", "LOAD", source)
		// The gateway serves COPY with a script of its own.
		c.Want("+OK", "SET", "{k}a", "v")
		c.Want(":1", "COPY", "{k}a", "{k}b")
		turn(true)
		want(":1")
	})
}

func TestTheEngineKeepsEachBackendUserToItsTenantsDatabasesAndEvents(t *testing.T) {
	for _, mode := range []snapshot.Mode{snapshot.ModeSingle, snapshot.ModeSharded} {
		ours, theirs := newTenant(t, mode, 2, "Eg"), newTenant(t, mode, 2, "Eg")
		db := ours.Placement.Databases[0]
		signIn := func(user snapshot.User) *wire.Conn {
			c := wire.Dial(t, ours.stack.Cluster(db.Cluster).Primaries()[0].Addr)
			c.Want("+OK", "AUTH", user.Name, user.Password)
			return c
		}
		for index, foreign := range theirs.Placement.Databases[0].Numbers() {
			own, other := strconv.Itoa(db.Numbers()[index]), strconv.Itoa(foreign)
			for _, user := range []snapshot.User{db.ReadWrite, db.ReadOnly, db.Housekeeping} {
				c := signIn(user)
				c.Want("+OK", "SELECT", own)
				c.Want("-NOPERM...", "SELECT", other)
				c.Want("-NOPERM...", "MOVE", "k", other)
				c.Want("-NOPERM...", "COPY", "k", "k", "DB", other)
				c.Want("-ERR ACL failure in script...", "EVAL", "return redis.call('select', ARGV[1])", "0", other)
			}
			listener := signIn(db.Events)
			listener.Want("-NOPERM...", "SUBSCRIBE", "__keyevent@"+other+"__:del")
			listener.Want(`*["subscribe"...`, "SUBSCRIBE", "__keyevent@"+own+"__:del")
		}
	}
}

// backendConns signs in to every node as each user that runs the tenant's commands.
func (n *tenant) backendConns(t *testing.T) (conns []*wire.Conn) {
	t.Helper()
	for _, db := range n.Placement.Databases {
		for _, node := range n.stack.Cluster(db.Cluster).Primaries() {
			for _, user := range []snapshot.User{db.ReadWrite, db.ReadOnly} {
				c := wire.Dial(t, node.Addr)
				c.Want("+OK", "AUTH", user.Name, user.Password)
				c.Want("+OK", "SELECT", strconv.Itoa(db.Number))
				conns = append(conns, c)
			}
		}
	}
	return conns
}
