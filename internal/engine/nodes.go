package engine

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/keyhash"
)

// Node is one member of a cluster-mode deployment, as another sees it.
type Node struct {
	ID string
	// Addr is where the node is dialled, and what it is called everywhere.
	Addr string
	// Alias is its other address, if it announces a hostname. A redirect may give either.
	Alias   string
	Primary bool
	// Follows is the ID of a replica's primary.
	Follows string
	// Self is set for the node that was asked.
	Self bool
	// Failed is set once the cluster agrees that the node is down.
	Failed bool
	// Epoch orders claims to a slot: the higher one is the newer.
	Epoch int64
	Slots []SlotRange
	// Leaving maps each slot whose keys are moving away one by one to the ID of
	// the node that takes them. A node reports this only of itself.
	Leaving map[int]string
}

// HasAddr reports whether addr is one of the node's addresses.
func (n Node) HasAddr(addr string) bool { return addr != "" && (addr == n.Addr || addr == n.Alias) }

// SlotRange is the slots from First to Last, both included.
type SlotRange struct{ First, Last int }

// ClusterNodes asks the node at addr, through client, for its view of the
// cluster. Each Addr is an IP address, and nodes that have none yet are left out.
// Whoever dials or names the nodes uses Access.ClusterNodes.
func ClusterNodes(ctx context.Context, client valkey.Client, addr string) ([]Node, error) {
	text, err := client.Do(ctx, client.B().ClusterNodes().Build()).ToString()
	if err != nil {
		return nil, fmt.Errorf("CLUSTER NODES on %s: %w", addr, err)
	}
	// valkey-go leaves the format's name on a verbatim string.
	return ParseNodes(strings.TrimPrefix(text, "txt:"), addr)
}

// ParseNodes is ClusterNodes for an answer that the node at addr has given.
func ParseNodes(text, addr string) ([]Node, error) {
	var nodes []Node
	for line := range strings.Lines(text) {
		node, err := parseNode(strings.Fields(line), addr)
		if err != nil {
			return nil, fmt.Errorf("CLUSTER NODES on %s: %w", addr, err)
		}
		if node.Addr != "" {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func parseNode(fields []string, asked string) (Node, error) {
	const idField, addrField, flagsField, primaryField, epochField, slotsField = 0, 1, 2, 3, 6, 8
	if len(fields) < slotsField {
		return Node{}, fmt.Errorf("a line has %d fields", len(fields))
	}
	flags := strings.Split(fields[flagsField], ",")
	node := Node{
		ID:      fields[idField],
		Primary: slices.Contains(flags, "master"),
		Follows: strings.TrimPrefix(fields[primaryField], "-"),
		Self:    slices.Contains(flags, "myself"),
		Failed:  slices.Contains(flags, "fail"),
	}
	// The field is IP:PORT@BUS_PORT[,HOSTNAME[,...]].
	endpoint, rest, _ := strings.Cut(fields[addrField], "@")
	if extras := strings.Split(rest, ","); len(extras) > 1 && extras[1] != "" {
		node.Alias = net.JoinHostPort(extras[1], endpoint[strings.LastIndexByte(endpoint, ':')+1:])
	}
	if !slices.Contains(flags, "handshake") && !slices.Contains(flags, "noaddr") {
		node.Addr = JoinEndpoint(endpoint)
	}
	if node.Addr == "" && node.Self {
		// A node learns its own address from its peers, and may have none.
		node.Addr = asked
	}
	var err error
	if node.Epoch, err = strconv.ParseInt(fields[epochField], 10, 64); err != nil {
		return Node{}, fmt.Errorf("epoch of node %s: %w", node.ID, err)
	}
	for _, field := range fields[slotsField:] {
		if move, moving := strings.CutPrefix(field, "["); moving {
			node.parseSlotMove(strings.TrimSuffix(move, "]"))
			continue
		}
		slots, ok := parseSlots(field)
		if !ok {
			return Node{}, fmt.Errorf("node %s has slots %q", node.ID, field)
		}
		node.Slots = append(node.Slots, slots)
	}
	return node, nil
}

// parseSlotMove reads "SLOT->-ID", a slot on its way out. One on its way in has "-<-".
func (n *Node) parseSlotMove(move string) {
	digits, to, leaving := strings.Cut(move, "->-")
	if slot, err := strconv.Atoi(digits); leaving && err == nil {
		if n.Leaving == nil {
			n.Leaving = make(map[int]string)
		}
		n.Leaving[slot] = to
	}
}

func parseSlots(field string) (SlotRange, bool) {
	from, to, isRange := strings.Cut(field, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(from)
	last, errLast := strconv.Atoi(to)
	return SlotRange{first, last}, errFirst == nil && errLast == nil && first <= last && last < keyhash.Slots
}

// JoinEndpoint turns Valkey's HOST:PORT, which has no brackets around an IPv6
// address, into one that can be dialled. It returns "" where the host is missing.
func JoinEndpoint(endpoint string) string {
	colon := strings.LastIndexByte(endpoint, ':')
	if colon <= 0 {
		return ""
	}
	return net.JoinHostPort(endpoint[:colon], endpoint[colon+1:])
}
