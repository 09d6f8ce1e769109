package mover

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/internal/command"
)

const (
	// A node shows only each client's last command, so it is asked outsiderLooks times,
	// and up to mostLooks while a client may be hiding writes behind reads.
	minClientPolls     = 30
	maxClientPolls     = 100
	clientPollInterval = 40 * time.Millisecond
	// writerIdleSeconds is how long a client that has written must have been idle, and
	// restingSeconds one that has read.
	writerIdleSeconds = 3
	readerIdleSeconds = 2
)

// CheckDirectClients names a client that writes to an external cluster's adopted databases, or may, as
// a user that ours reports false for. The fence would not stop it.
func (f *Fence) CheckDirectClients(ctx context.Context, ours func(user string) bool) error {
	return inParallel(f.nodes, func(n *fenceNode) error {
		if !n.cluster.External || len(n.member.Slots) == 0 {
			return nil
		}
		for look := 1; ; look++ {
			list, err := n.text(ctx, "CLIENT", "LIST", "TYPE", "normal")
			if err != nil {
				return err
			}
			var busy error
			for client := range clientsIn(list) {
				idle, _ := strconv.Atoi(client("idle"))
				switch spec := command.Commands().Named(client("cmd")); {
				case spec == nil || ours(client("user")) || !n.cluster.AllDatabases && client("db") != decimal(n.cluster.Databases[0]):
				case writes(spec) && (idle < writerIdleSeconds || strings.Contains(client("flags"), "b")):
					return fmt.Errorf("the client at %s still writes to %s directly, last with %s; point it at the gateway", client("addr"), n.addr, spec.Name)
				case len(spec.KeySpecs) > 0 && idle < readerIdleSeconds:
					busy = fmt.Errorf("the client at %s keeps using %s directly, last with %s, and may write too; point it at the gateway", client("addr"), n.addr, spec.Name)
				}
			}
			if look >= minClientPolls && busy == nil || look == maxClientPolls {
				return busy
			}
			if !sleep(ctx, clientPollInterval) {
				return ctx.Err()
			}
		}
	})
}

// writes reports whether a command may change keys.
func writes(spec *command.Spec) bool {
	return spec.Writes || slices.Contains([]string{"exec", "eval", "evalsha", "fcall"}, spec.Name)
}
