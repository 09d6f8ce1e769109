package provision

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// During CLUSTER MIGRATESLOTS, Valkey 9.1.0 can apply a write to database 0, or the expiry of a key there, to
// a tenant's database. Leasehold writes nothing to database 0, and must not delete what others have. So while
// a node has keys there, every user but the backend users loses that one command, the admin included, and
// moves under way are cancelled. A note names each such user, so that any tenantd can give the command back.
// The first write to an empty database 0 is not covered until the next poll.

const migrateSlots = "cluster|migrateslots"

func (k *Keyring) withheldPrefix() string { return k.prefix + "withheld-" }

// guardSlotMoves withholds CLUSTER MIGRATESLOTS while database 0 holds keys, and otherwise gives it back.
func (n *managedNode) guardSlotMoves(ctx context.Context, info nodeInfo) error {
	prefix := n.reconciler.Keyring.withheldPrefix()
	if info["db0"] == "" || info.number("cluster_enabled") == 0 {
		notes := n.userNames(func(name string) bool { return strings.HasPrefix(name, prefix) })
		if len(notes) == 0 {
			return nil
		}
		if err := n.reconciler.Keyring.allowSlotMoves(ctx, n.workerConn, n.userNames(func(string) bool { return true })); err != nil {
			return err
		}
		return n.removeUsers(ctx, notes)
	}
	withheld := false
	for _, name := range n.userNames(func(name string) bool { return !strings.HasPrefix(name, userPrefix) }) {
		try := n.adminConn.B().AclDryrun().Username(name).Command("CLUSTER").Arg("MIGRATESLOTS", "SLOTSRANGE", "0", "0", "NODE", "any").Build()
		if answer, err := do(ctx, n.adminConn, try).ToString(); err != nil {
			return fmt.Errorf("ACL DRYRUN: %w", err)
		} else if answer != "OK" {
			continue
		}
		note := prefix + hex.EncodeToString([]byte(name))
		if _, has := n.users[note]; !has {
			n.reconciler.log.Warn("database 0 holds keys, so a user loses CLUSTER MIGRATESLOTS until it is empty", "node", n.addr, "user", name)
			if err := n.writeNote(ctx, note, noteRules()); err != nil {
				return err
			}
			n.aclUnsaved = true
		}
		if err := do(ctx, n.workerConn, n.workerConn.B().AclSetuser().Username(name).Rule("-"+migrateSlots).Build()).Error(); err != nil {
			return fmt.Errorf("ACL SETUSER: %w", err)
		}
		withheld = true
	}
	if !withheld {
		return nil
	}
	// A move may have begun already. The node refuses this if none has.
	err := do(ctx, n.workerConn, n.workerConn.B().Arbitrary("CLUSTER", "CANCELSLOTMIGRATIONS").Build()).Error()
	if _, refused := valkey.IsValkeyErr(err); err != nil && !refused {
		return fmt.Errorf("CLUSTER CANCELSLOTMIGRATIONS: %w", err)
	}
	return nil
}

// allowSlotMoves gives the command back to each user that has a note. users lists all of the node's users.
func (k *Keyring) allowSlotMoves(ctx context.Context, client valkey.Client, users []string) error {
	present := make(map[string]bool, len(users))
	for _, name := range users {
		present[name] = true
	}
	for _, name := range users {
		if strings.HasPrefix(name, userPrefix) || !present[k.withheldPrefix()+hex.EncodeToString([]byte(name))] {
			continue
		}
		if err := do(ctx, client, client.B().AclSetuser().Username(name).Rule("+"+migrateSlots).Build()).Error(); err != nil {
			return fmt.Errorf("ACL SETUSER: %w", err)
		}
	}
	return nil
}
