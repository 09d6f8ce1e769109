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
	"example.com/leasehold/internal/snapshot"
)

// askTimeout bounds one node's answer about the topology.
const askTimeout = time.Second

// topologyReader asks a cluster's nodes for the topology. It stays connected to the last one that answered.
type topologyReader struct {
	cluster *Cluster
	addr    string
	client  valkey.Client
	// last is the latest view. It can have newer epochs than the cluster's, which
	// is replaced only when routing changes.
	last *Topology
	// sentinel is who counts the epochs in last, or nil if the nodes do.
	sentinel *snapshot.Sentinel
}

// read returns the view of the first node that has one and is not behind, starting with hint.
func (s *topologyReader) read(ctx context.Context, hint string) (*Topology, error) {
	sentinel := s.cluster.Config().Sentinel
	if !sameEpochs(s.sentinel, sentinel) {
		s.last = nil
	}
	s.sentinel = sentinel
	err := errors.New("the cluster has no addresses")
	for _, addr := range s.candidates(hint) {
		var nodes []engine.Node
		if nodes, err = s.ask(ctx, addr); err == nil {
			view := NewTopology(nodes)
			if s.last == nil || !view.behind(s.last, addr, s.cluster.Down) {
				s.last = view
				s.cluster.listed.Store(&nodes)
				return view, nil
			}
			err = fmt.Errorf("%s has not heard of the latest failover or move", addr)
		}
		s.close()
		if ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func (s *topologyReader) candidates(hint string) []string {
	addrs := slices.Concat(s.cluster.Config().Addrs, s.cluster.Topology().members)
	if sentinel := s.cluster.Config().Sentinel; sentinel != nil {
		addrs = slices.Clone(sentinel.Addrs)
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	for _, first := range []string{s.addr, hint} {
		if i := slices.Index(addrs, first); i >= 0 {
			addrs[0], addrs[i] = addrs[i], addrs[0]
		}
	}
	// A node that is down would take the whole timeout to ask.
	shunned := s.cluster.askLast.Swap(nil)
	up := slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool {
		return s.cluster.Down(addr) || shunned != nil && addr == *shunned
	})
	return append(up, slices.DeleteFunc(addrs, func(addr string) bool { return slices.Contains(up, addr) })...)
}

func (s *topologyReader) ask(ctx context.Context, addr string) ([]engine.Node, error) {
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
	if config := s.cluster.Config(); config.Sentinel != nil {
		return s.askSentinel(ctx, config.Sentinel.Name)
	} else if !config.Slotted() {
		return s.askRole(ctx)
	}
	nodes, err := s.cluster.access().ClusterNodes(ctx, s.client, addr)
	if err == nil && !slices.ContainsFunc(nodes, func(n engine.Node) bool { return len(n.Slots) > 0 }) {
		return nil, fmt.Errorf("%s knows of no slots", addr) // it has left the cluster, or not yet joined
	}
	return nodes, err
}

func (s *topologyReader) close() {
	if s.client != nil {
		s.client.Close()
	}
	s.addr, s.client = "", nil
}
