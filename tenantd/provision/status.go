package provision

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// status sums up the latest readings of a cluster's nodes. It is never changed once made.
type status struct {
	kind     snapshot.Kind
	plan     *plan
	readings readings
	// observed is the part that the registry stores.
	observed store.Observation
	// allPolled is true once every node and Sentinel has been polled, with or without success.
	allPolled bool
	// sawLaterRegistry and notificationsPending are true if they are in any node's reading.
	sawLaterRegistry, notificationsPending bool
	// applied is the version whose users every node that answers has. It is 0 until allPolled, and while
	// any such node has only been read.
	applied int64
	// inUse lists the databases that hold keys, or that another registry has given to a tenant.
	inUse []int
}

// buildStatus sums up the nodes' latest readings. It also starts and stops polling nodes as they join and
// leave.
func (rc *reconciler) buildStatus(ctx context.Context) *status {
	// The readings are taken before the topology. A poll offers its topology first, so that is never older
	// than its reading.
	latest := make(readings, len(rc.nodes))
	for addr, n := range rc.nodes {
		latest[addr] = n.last.Load()
	}
	sentinels, sentinelViews, tried := rc.sentinelReadings()
	members, watch := rc.members(latest, sentinelViews)
	rc.watch(ctx, watch)

	s := &status{kind: rc.cluster.Kind, plan: rc.plan.Load(), readings: readings{}, observed: rc.cluster.Observed, allPolled: tried}
	s.applied = s.plan.version
	var answering []survey.Node
	for i, member := range members {
		r := latest[member.Addr]
		s.readings[member.Addr], s.sawLaterRegistry = r, s.sawLaterRegistry || r != nil && r.sawLaterRegistry
		switch {
		case r == nil:
			s.allPolled = false
		case r.err != nil:
			members[i] = failedMember(member, r, rc.cluster.Observed)
		default:
			members[i] = store.Node{
				ID: member.ID, Addr: member.Addr, Primary: member.Primary, Follows: member.Follows,
				UsedBytes: r.UsedBytes, ResidentBytes: r.ResidentBytes, MaxBytes: r.MaxBytes,
			}
			if r.version < s.plan.since {
				s.applied = min(s.applied, r.version)
			}
			s.notificationsPending = s.notificationsPending || r.notificationsPending
			s.inUse = append(append(s.inUse, r.Occupied...), r.foreignDatabases...)
			answering = append(answering, r.Node)
		}
	}
	if !s.allPolled {
		s.applied = 0
	}
	slices.Sort(s.inUse)
	s.inUse = slices.Compact(s.inUse)
	s.observed.Nodes, s.observed.Sentinels, s.observed.At = members, sentinels, time.Now().UTC()
	if len(answering) > 0 {
		s.updateLimits(answering, sentinelViews)
	}
	return s
}

// failedMember describes a member whose poll failed. last is the previous observation, which tells since when
// it has been failing.
func failedMember(member store.Node, r *reading, last store.Observation) store.Node {
	n := store.Node{
		ID: member.ID, Addr: member.Addr, Primary: member.Primary, Follows: member.Follows,
		Problem: store.Storable(r.err.Error()), Down: servesNobody(r.err), LacksUsers: r.lacksUsers,
		Since: time.Now().UTC().Truncate(time.Second),
	}
	for _, was := range last.Nodes {
		if was.Addr == n.Addr {
			n.Replaced = !n.Primary && (was.Primary || was.Replaced)
			if was.Problem != "" && !was.Since.IsZero() {
				n.Since = was.Since
			}
		}
	}
	return n
}

// servesNobody reports whether the error of a poll means that the node does not serve gateways either. That
// is not so if the node only refuses tenantd, or if it was Postgres that failed.
func servesNobody(err error) bool {
	if code := engine.ErrorCode(err); code != "" {
		return code == "BUSY" || code == "LOADING"
	}
	if _, registry := errors.AsType[*pgconn.ConnectError](err); registry {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, valkey.ErrClosing)
}

// updateLimits fills in what placement needs to know, and the warnings about settings, from the nodes that
// answer.
func (s *status) updateLimits(answering []survey.Node, sentinels []survey.Sentinel) {
	memory, databases := survey.Limits(answering)
	if len(answering) < len(s.observed.Nodes) { // The smallest node may be one that does not answer.
		memory, databases = min(memory, s.observed.NodeMemory), min(databases, s.observed.Databases)
	}
	s.observed.NodeMemory, s.observed.Databases = memory, databases

	assigned := s.plan.databases()
	s.observed.Foreign = nil
	for _, number := range s.inUse {
		if _, found := slices.BinarySearch(assigned, number); !found && number >= snapshot.FirstTenantDatabase {
			s.observed.Foreign = append(s.observed.Foreign, number)
		}
	}
	var findings survey.Findings
	if s.kind != snapshot.KindExternal {
		survey.CheckSettings(answering, &findings, &findings)
	}
	survey.CheckSentinels(sentinels, len(s.observed.Sentinels), &findings)
	s.observed.Warnings = findings.List()
}
