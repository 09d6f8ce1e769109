package backend

import (
	"context"
	"fmt"
	"net"
	"slices"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// soleOwner describes a standalone primary as the owner of every slot.
func soleOwner(addr string, epoch int64) engine.Node {
	return engine.Node{ID: addr, Addr: addr, Primary: true, Epoch: epoch, Slots: []engine.SlotRange{{First: 0, Last: keyhash.Slots - 1}}}
}

// sameEpochs reports whether two sets of Sentinels, each of which may be nil, count
// failovers together. New Sentinels start from 0, as does a cluster without any.
func sameEpochs(a, b *snapshot.Sentinel) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Name == b.Name && slices.ContainsFunc(a.Addrs, func(addr string) bool { return slices.Contains(b.Addrs, addr) })
}

// askRole returns a standalone primary and its replicas, as it says itself.
func (s *topologyReader) askRole(ctx context.Context) ([]engine.Node, error) {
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
		// A tool that only reads the replication stream has no port.
		if words, _ := replica.AsStrSlice(); len(words) >= 2 && words[1] != "0" {
			nodes = append(nodes, engine.Node{Addr: net.JoinHostPort(words[0], words[1]), Follows: s.addr})
		}
	}
	return nodes, nil
}

// askSentinel returns a primary and its replicas, as a Sentinel says. Nodes cannot
// be asked instead: a primary that was replaced still says that it is one.
func (s *topologyReader) askSentinel(ctx context.Context, name string) ([]engine.Node, error) {
	view, err := engine.AskSentinel(ctx, s.client, name)
	if err != nil {
		return nil, fmt.Errorf("ask Sentinel %s: %w", s.addr, err)
	}
	if !view.Quorate {
		s.close() // it may be cut off from news, so the next look starts with any
	}
	nodes := []engine.Node{soleOwner(view.Primary, view.Epoch)}
	for _, addr := range view.Others {
		nodes = append(nodes, engine.Node{Addr: addr, Follows: view.Primary, Failed: !slices.Contains(view.Readable, addr)})
	}
	return nodes, nil
}
