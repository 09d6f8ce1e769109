package engine

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// SentinelGrants are the ACL rules that AskSentinel needs.
const SentinelGrants = "+sentinel|get-master-addr-by-name +sentinel|master +sentinel|replicas +sentinel|ckquorum"

// SentinelView is a standalone deployment as one Sentinel sees it.
type SentinelView struct {
	Primary string
	// Epoch orders views: it rises with each failover.
	Epoch int64
	// Down says that the Sentinel does not hear from the primary.
	Down bool
	// FailingOver says that this Sentinel is leading a failover.
	FailingOver bool
	// Others are the rest of the nodes, former primaries included.
	Others []string
	// Readable lists those of Others that can serve reads: replicas that have the primary's data.
	Readable []string
	// Sentinels is the number that it knows, itself included.
	Sentinels int
	// Quorate says that it hears from enough of them to fail over. One that does
	// not may have missed a failover.
	Quorate bool
}

// AskSentinel asks a Sentinel, through client, about the primary that it monitors as name.
func AskSentinel(ctx context.Context, client valkey.Client, name string) (SentinelView, error) {
	ask := func(subcommand string) valkey.Completed {
		return client.B().Arbitrary("SENTINEL", subcommand).Args(name).Build()
	}
	// After a promotion, GET-MASTER-ADDR-BY-NAME has the new address at once, and MASTER only once the
	// replicas follow it. MASTER, which has the epoch, is asked first, so that an old address is never paired
	// with a new epoch.
	replies := client.DoMulti(ctx, ask("MASTER"), ask("GET-MASTER-ADDR-BY-NAME"), ask("REPLICAS"), ask("CKQUORUM"))
	primary, errPrimary := replies[0].AsStrMap()
	addr, errAddr := replies[1].AsStrSlice()
	list, errList := replies[2].ToArray()
	if err := cmp.Or(errPrimary, errAddr, errList, replies[3].NonValkeyError()); err != nil {
		return SentinelView{}, fmt.Errorf("SENTINEL MASTER %s: %w", name, err)
	}
	epoch, errEpoch := strconv.ParseInt(primary["config-epoch"], 10, 64)
	peers, errPeers := strconv.Atoi(primary["num-other-sentinels"])
	if errEpoch != nil || errPeers != nil || len(addr) != 2 {
		return SentinelView{}, fmt.Errorf("SENTINEL MASTER %s: the answer is not a Sentinel's", name)
	}
	view := SentinelView{
		Primary: net.JoinHostPort(addr[0], addr[1]), Epoch: epoch, Sentinels: peers + 1, Quorate: replies[3].Error() == nil,
		Down: sentinelFields(primary).unreachable(), FailingOver: sentinelFields(primary).flagged("failover_in_progress"),
	}
	view.add(primary)
	for _, item := range list {
		replica, err := item.AsStrMap()
		if err != nil {
			return SentinelView{}, fmt.Errorf("SENTINEL REPLICAS %s: %w", name, err)
		}
		view.add(replica)
	}
	return view, nil
}

func (v *SentinelView) add(node sentinelFields) {
	addr := net.JoinHostPort(node["ip"], node["port"])
	if addr == v.Primary {
		return
	}
	v.Others = append(v.Others, addr)
	follows := node["role-reported"] == "slave" && net.JoinHostPort(node["master-host"], node["master-port"]) == v.Primary
	// A replica that has lost its link to a live primary falls ever further behind. If the primary is dead,
	// the replica has the best data there is, unless it never synced, which a negative time shows.
	current := node["master-link-status"] == "ok" || v.Down && !strings.HasPrefix(node["master-link-down-time"], "-")
	if follows && current && !node.unreachable() {
		v.Readable = append(v.Readable, addr)
	}
}

// sentinelFields holds the fields in which a Sentinel describes a node.
type sentinelFields map[string]string

func (m sentinelFields) flagged(flag string) bool {
	return slices.Contains(strings.Split(m["flags"], ","), flag)
}

func (m sentinelFields) unreachable() bool { return m.flagged("s_down") || m.flagged("disconnected") }
