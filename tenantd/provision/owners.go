package provision

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/store"
)

// A node that saves dumps keeps a list of each database's owner, so that every dump says whose keys it has.
// The list is a Lua function that returns it. Unlike a user, a function is saved in the dump, and unlike a key,
// it belongs to no slot. Replicas get it from their primary.

// ownersFunction names the function and its library.
func (k *Keyring) ownersFunction() string { return strings.ReplaceAll(k.prefix, "-", "_") + "owners" }

// ownership returns the list's entry for one of a resident's databases. The user tag changes whenever the
// database is given out or the tenant is switched, so an older dump does not match.
func ownership(r store.Resident, number int) string { return strconv.Itoa(number) + ":" + r.UserTag }

// readOwners returns the node's list, which is empty if it has none.
func (n *managedNode) readOwners(ctx context.Context) (string, error) {
	owners, err := do(ctx, n.adminConn, n.adminConn.B().FcallRo().Function(n.reconciler.Keyring.ownersFunction()).Numkeys(0).Build()).ToString()
	if err != nil && !strings.Contains(err.Error(), "Function not found") {
		return "", fmt.Errorf("FCALL_RO: %w", err)
	}
	return owners, nil
}

// recordOwners updates the list on a primary that saves dumps. It lists only the databases that are ready,
// since those were found empty and so hold only their tenant's keys.
func (n *managedNode) recordOwners(ctx context.Context, plan *plan, info nodeInfo) error {
	if !info.restartsFromDump() || info["role"] != "master" {
		return nil
	}
	var entries []string
	for _, r := range plan.residents {
		for _, number := range r.Numbers(false) {
			if r.Ready {
				entries = append(entries, ownership(r, number))
			}
		}
	}
	wanted := strings.Join(entries, " ")
	if owners, err := n.readOwners(ctx); err != nil || owners == wanted {
		return err
	}
	source := fmt.Sprintf("#!lua name=%s\nserver.register_function{function_name = %[1]q, flags = {'no-writes'}, callback = function() return %q end}",
		n.reconciler.Keyring.ownersFunction(), wanted)
	if err := do(ctx, n.workerConn, n.workerConn.B().FunctionLoad().Replace().FunctionCode(source).Build()).Error(); err != nil {
		return fmt.Errorf("FUNCTION LOAD: %w", err)
	}
	return nil
}

// forgetOwners removes the list. It ignores a refusal, which comes from a replica or from a node without a
// list.
func (k *Keyring) forgetOwners(ctx context.Context, client valkey.Client) error {
	err := do(ctx, client, client.B().FunctionDelete().LibraryName(k.ownersFunction()).Build()).Error()
	if _, refused := valkey.IsValkeyErr(err); err != nil && !refused {
		return fmt.Errorf("FUNCTION DELETE: %w", err)
	}
	return nil
}
