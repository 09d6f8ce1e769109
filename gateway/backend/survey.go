package backend

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// askTimeout bounds one node's answer about the topology.
const askTimeout = time.Second

// surveyor asks a cluster's nodes for the topology. It stays connected to the
// last one that answered.
type surveyor struct {
	cluster *Cluster
	addr    string
	client  valkey.Client
}

// look returns the view of the first node that has one, starting with hint.
func (s *surveyor) look(ctx context.Context, hint string) (*Topology, error) {
	err := errors.New("the cluster has no addresses")
	for _, addr := range s.candidates(hint) {
		var nodes []engine.Node
		if nodes, err = s.ask(ctx, addr); err == nil {
			return newTopology(nodes), nil
		}
		if s.close(); ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func (s *surveyor) candidates(hint string) []string {
	addrs := slices.Concat(s.cluster.Config().Addrs, s.cluster.Topology().members)
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	for _, first := range []string{s.addr, hint} {
		if i := slices.Index(addrs, first); i >= 0 {
			addrs[0], addrs[i] = addrs[i], addrs[0]
		}
	}
	return addrs
}

func (s *surveyor) ask(ctx context.Context, addr string) ([]engine.Node, error) {
	if addr != s.addr {
		s.close()
		client, err := s.cluster.access().Dial(addr)
		if err != nil {
			return nil, err
		}
		s.addr, s.client = addr, client
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if s.cluster.Config().Kind == snapshot.KindStandalone {
		return s.askRole(ctx)
	}
	nodes, err := engine.ClusterNodes(ctx, s.client, addr)
	if err == nil && !slices.ContainsFunc(nodes, func(n engine.Node) bool { return len(n.Slots) > 0 }) {
		return nil, fmt.Errorf("%s knows of no slots", addr) // it has left the cluster, or not yet joined
	}
	return nodes, err
}

// askRole describes a standalone primary as the owner of every slot.
func (s *surveyor) askRole(ctx context.Context) ([]engine.Node, error) {
	fields, err := s.client.Do(ctx, s.client.B().Role().Build()).ToArray()
	if err != nil || len(fields) == 0 {
		return nil, fmt.Errorf("ROLE on %s: %w", s.addr, err)
	}
	if role, _ := fields[0].ToString(); role != "master" {
		return nil, fmt.Errorf("%s is not a primary", s.addr)
	}
	return []engine.Node{{Addr: s.addr, Slots: []engine.SlotRange{{First: 0, Last: keyhash.Slots - 1}}}}, nil
}

func (s *surveyor) close() {
	if s.client != nil {
		s.client.Close()
	}
	s.addr, s.client = "", nil
}
