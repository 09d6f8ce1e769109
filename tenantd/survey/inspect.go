package survey

import (
	"context"
	"fmt"
	"slices"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// inspection is everything that Inspect learns from one node.
type inspection struct {
	Member
	problems []Problem
	// failure says why the node could not be inspected, or is nil.
	failure *Problem
}

func inspectNode(ctx context.Context, access engine.Access, addr string, external bool) (v inspection) {
	err := Visit(ctx, access, addr, func(ctx context.Context, client valkey.Client) (err error) {
		if v.Node, err = Read(ctx, client, addr); err != nil {
			return err
		}
		v.ID, v.Announced, v.Serving = v.RunID, addr, v.Primary
		if v.Kind == snapshot.KindCluster {
			if err := v.readView(ctx, access, client); err != nil {
				return err
			}
		}
		return v.checkUsers(ctx, client, access.User.Name, external)
	})
	if err != nil {
		v.failure = new(diagnose(ctx, err, access, addr, Problem{"password", "the node refuses the username and password"}))
	}
	return v
}

func (v *inspection) readView(ctx context.Context, access engine.Access, client valkey.Client) (err error) {
	if v.ID, err = client.Do(ctx, client.B().ClusterMyid().Build()).ToString(); err != nil {
		return fmt.Errorf("CLUSTER MYID: %w", err)
	}
	if v.view, err = access.ClusterNodes(ctx, client, v.Addr); err != nil {
		return err
	}
	for _, node := range v.view {
		if node.ID == v.ID {
			v.Announced, v.Serving = node.Addr, len(node.Slots) > 0
		}
	}
	return nil
}

func (v *inspection) checkUsers(ctx context.Context, client valkey.Client, admin string, external bool) (err error) {
	if v.Users, err = client.Do(ctx, client.B().AclUsers().Build()).AsStrSlice(); err != nil {
		return fmt.Errorf("ACL USERS: %w", err)
	}
	open, err := defaultUserIsOpen(ctx, client)
	if err != nil {
		return err
	}
	if open && !external {
		v.problems = append(v.problems, addrsProblem(`user default needs no password; set "user default off" in the ACL file, or anyone can read every tenant`))
	}
	denied, err := deniedCommands(ctx, client, admin, userCommands())
	for _, command := range denied {
		v.problems = append(v.problems, Problem{"username", fmt.Sprintf("the user may not run %s; %s", command, adminAdvice)})
	}
	return err
}

func defaultUserIsOpen(ctx context.Context, client valkey.Client) (bool, error) {
	user, err := client.Do(ctx, client.B().AclGetuser().Username("default").Build()).AsMap()
	if err != nil {
		return false, fmt.Errorf("ACL GETUSER: %w", err)
	}
	flagsField := user["flags"]
	flags, err := flagsField.AsStrSlice()
	if err != nil {
		return false, fmt.Errorf("ACL GETUSER: %w", err)
	}
	return slices.Contains(flags, "on") && slices.Contains(flags, "nopass"), nil
}

// userCommands returns the commands that tenantd needs to manage users and to fence them.
func userCommands() [][]string {
	return [][]string{{"ACL", "SETUSER", "lh-"}, {"ACL", "DELUSER", "lh-"}, {"ACL", "LIST"}, {"ACL", "SAVE"}, {"CLIENT", "LIST"}, {"CLIENT", "UNBLOCK", "1"}}
}

// deniedCommands names the subcommands that a user may not run, of those given.
func deniedCommands(ctx context.Context, client valkey.Client, user string, commands [][]string) (denied []string, err error) {
	for _, command := range commands {
		answer, err := client.Do(ctx, client.B().AclDryrun().Username(user).Command(command[0]).Arg(command[1:]...).Build()).ToString()
		if err != nil {
			return nil, fmt.Errorf("ACL DRYRUN: %w", err)
		}
		if answer != "OK" {
			denied = append(denied, command[0]+" "+command[1])
		}
	}
	return denied, nil
}

// neighbours returns the addresses of the other nodes that this one knows.
func (v *inspection) neighbours() []string {
	if v.Kind == snapshot.KindStandalone {
		if v.Primary {
			return v.Replicas
		}
		return append([]string{v.Upstream}, v.Replicas...)
	}
	addrs := make([]string, len(v.view))
	for i, node := range v.view {
		addrs[i] = node.Addr
	}
	return addrs
}
