package backend

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

// soleOwner describes a standalone primary as the owner of every slot.
func soleOwner(addr string, epoch int64) engine.Node {
	return engine.Node{ID: addr, Addr: addr, Primary: true, Epoch: epoch, Slots: []engine.SlotRange{{First: 0, Last: keyhash.Slots - 1}}}
}

// askRole returns a standalone primary and its replicas, as it says itself.
func (s *surveyor) askRole(ctx context.Context) ([]engine.Node, error) {
	fields, err := s.client.Do(ctx, s.client.B().Role().Build()).ToArray()
	if err != nil {
		return nil, fmt.Errorf("ROLE on %s: %w", s.addr, err)
	}
	if len(fields) != 3 {
		return nil, fmt.Errorf("%s is not a primary", s.addr)
	}
	nodes := []engine.Node{soleOwner(s.addr, 0)}
	replicas, _ := fields[2].ToArray()
	for _, replica := range replicas {
		if words, _ := replica.AsStrSlice(); len(words) >= 2 {
			nodes = append(nodes, engine.Node{Addr: net.JoinHostPort(words[0], words[1]), Follows: s.addr})
		}
	}
	return nodes, nil
}

// askSentinel returns a primary and its replicas, as a Sentinel says. Nodes cannot
// be asked instead: a primary that was replaced still says that it is one.
func (s *surveyor) askSentinel(ctx context.Context, name string) ([]engine.Node, error) {
	ask := func(subcommand string) valkey.Completed {
		return s.client.B().Arbitrary("SENTINEL", subcommand).Args(name).Build()
	}
	// The first knows of a promotion seconds before the second does.
	replies := s.client.DoMulti(ctx, ask("GET-MASTER-ADDR-BY-NAME"), ask("MASTER"), ask("REPLICAS"))
	addr, errAddr := replies[0].AsStrSlice()
	primary, errPrimary := replies[1].AsStrMap()
	replicas, errReplicas := replies[2].ToArray()
	if err := cmp.Or(errPrimary, errAddr, errReplicas); err != nil {
		return nil, fmt.Errorf("ask Sentinel %s about %q: %w", s.addr, name, err)
	}
	epoch, err := strconv.ParseInt(primary["config-epoch"], 10, 64)
	if err != nil || len(addr) != 2 {
		return nil, fmt.Errorf("%s does not answer as a Sentinel does", s.addr)
	}
	owner := soleOwner(net.JoinHostPort(addr[0], addr[1]), epoch)
	nodes := []engine.Node{owner}
	for _, replica := range replicas {
		fields, _ := replica.AsStrMap()
		node := engine.Node{Addr: net.JoinHostPort(fields["ip"], fields["port"])}
		if fields["flags"] == "slave" && fields["master-link-status"] == "ok" {
			node.Follows = owner.ID
		}
		if node.Addr != owner.Addr {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}
