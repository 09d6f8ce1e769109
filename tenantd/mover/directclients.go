package mover

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/internal/command"
)

const (
	// CLIENT LIST shows only each client's last command, so a node is polled minClientPolls times. Polling
	// goes on, up to maxClientPolls, while a client keeps reading, since its reads can hide its writes.
	minClientPolls     = 30
	maxClientPolls     = 100
	clientPollInterval = 40 * time.Millisecond
	// A client is harmless once it has been idle for writerIdleSeconds after a write, or for
	// readerIdleSeconds after a read.
	writerIdleSeconds = 3
	readerIdleSeconds = 2
)

// CheckDirectClients fails if a client that bypasses the gateway writes, or may write, to the tenant's
// databases on an external cluster. The fence would not stop such a client. ours reports whether a user is
// one of Leasehold's.
//
// The check misses a client that pauses for seconds, or that connects anew for each command.
func (f *Fence) CheckDirectClients(ctx context.Context, ours func(user string) bool) error {
	return inParallel(f.nodes, func(n *fenceNode) error {
		if !n.cluster.External || len(n.member.Slots) == 0 {
			return nil
		}
		for poll := 1; ; poll++ {
			reader, err := n.findDirectClients(ctx, ours)
			if err != nil {
				return err
			}
			if poll >= minClientPolls && reader == nil || poll == maxClientPolls {
				return reader
			}
			if !sleep(ctx, clientPollInterval) {
				return ctx.Err()
			}
		}
	})
}

// findDirectClients lists the node's clients once. It fails if one that bypasses the gateway has just
// written. If one has just read, reader describes it.
func (n *fenceNode) findDirectClients(ctx context.Context, ours func(user string) bool) (reader, err error) {
	list, err := n.text(ctx, "CLIENT", "LIST", "TYPE", "normal")
	if err != nil {
		return nil, err
	}
	for client := range clientsIn(list) {
		spec := command.Commands().Named(client("cmd"))
		inTenantDatabase := n.cluster.AllDatabases || client("db") == decimal(n.cluster.Databases[0])
		if spec == nil || ours(client("user")) || !inTenantDatabase {
			continue
		}
		idle, _ := strconv.Atoi(client("idle"))
		blocked := strings.Contains(client("flags"), "b")
		if writes(spec) && (idle < writerIdleSeconds || blocked) {
			return nil, fmt.Errorf("the client at %s still writes to %s directly, last with %s; point it at the gateway", client("addr"), n.addr, spec.Name)
		}
		if len(spec.KeySpecs) > 0 && idle < readerIdleSeconds {
			reader = fmt.Errorf("the client at %s keeps using %s directly, last with %s, and may write too; point it at the gateway", client("addr"), n.addr, spec.Name)
		}
	}
	return reader, nil
}

// writes reports whether a command may change keys.
func writes(spec *command.Spec) bool {
	return spec.Writes || spec.MayRunWrites
}
