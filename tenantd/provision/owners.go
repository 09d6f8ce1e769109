package provision

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/store"
)

// A node that saves dumps records whose each database is, so that every dump says whose keys it has.
// The record is a function that returns the list. Unlike a user it is saved with the keys,
// and unlike a key it belongs to no slot. Replicas get it from their primary.

// ownersFunction names the function and its library.
func (k *Keyring) ownersFunction() string { return strings.ReplaceAll(k.prefix, "-", "_") + "owners" }

// ownership is the list's entry for one of a resident's databases. The tag differs each time that a database is given out.
func ownership(r store.Resident, number int) string { return strconv.Itoa(number) + ":" + r.UserTag }

// readOwners returns the node's list, which is empty if it has none.
func (n *managedNode) readOwners(ctx context.Context) (string, error) {
	owners, err := do(ctx, n.adminConn, n.adminConn.B().FcallRo().Function(n.reconciler.Keyring.ownersFunction()).Numkeys(0).Build()).ToString()
	if err != nil && !strings.Contains(err.Error(), "Function not found") {
		return "", fmt.Errorf("FCALL_RO: %w", err)
	}
	return owners, nil
}

// recordOwners lists the residents whose databases have been found empty, and so hold only their own keys.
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

// forgetOwners removes the record. A replica refuses that, and so does a node that has none.
func (k *Keyring) forgetOwners(ctx context.Context, client valkey.Client) error {
	err := do(ctx, client, client.B().FunctionDelete().LibraryName(k.ownersFunction()).Build()).Error()
	if _, refused := valkey.IsValkeyErr(err); err != nil && !refused {
		return fmt.Errorf("FUNCTION DELETE: %w", err)
	}
	return nil
}
