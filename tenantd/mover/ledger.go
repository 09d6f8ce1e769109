package mover

import (
	"context"
	"slices"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// LedgerCopier copies a tenant's ledger, the keys in which gateways share state about it, when a switch
// changes its home cluster.
type LedgerCopier struct {
	prefix   string
	from, to conn
}

// OpenLedger connects to the node that owns the ledger's slot in the old home cluster, and in the new one.
// The caller must Close the result.
func OpenLedger(ctx context.Context, tenant snapshot.TenantID, from, to Cluster) (l *LedgerCopier, err error) {
	l = &LedgerCopier{prefix: tenant.LedgerPrefix()}
	l.from, err = l.dial(ctx, from)
	if err == nil {
		l.to, err = l.dial(ctx, to)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *LedgerCopier) dial(ctx context.Context, home Cluster) (conn, error) {
	members, err := home.members(ctx)
	if err != nil {
		return conn{}, err
	}
	slot := keyhash.Slot(keyhash.Tag([]byte(l.prefix)))
	owner := slices.IndexFunc(members, func(n engine.Node) bool {
		return slices.ContainsFunc(n.Slots, func(r engine.SlotRange) bool { return r.First <= slot && slot <= r.Last })
	})
	return dial(ctx, home.moverAccess(snapshot.LedgerDatabase), members[owner].Addr)
}

// Close disconnects.
func (l *LedgerCopier) Close() {
	l.from.close()
	l.to.close()
}

// Copy copies what gateways cannot rebuild: the tenant's scripts, the bans on them, and the figures of INFO
// and SLOWLOG.
func (l *LedgerCopier) Copy(ctx context.Context) error {
	var reads, writes [][]string
	for _, name := range []string{"scripts", "evictable", "banned", "stats", "gauges", "slowlog"} {
		reads = append(reads, []string{"DUMP", l.prefix + name})
	}
	dumps, err := l.from.doAll(ctx, reads...)
	if err != nil {
		return err
	}
	for i, dump := range dumps {
		if key := reads[i][1]; dump.IsNil() {
			writes = append(writes, []string{"UNLINK", key})
		} else {
			writes = append(writes, []string{"RESTORE", key, "0", text(dump), "REPLACE"})
		}
	}
	_, err = l.to.doAll(ctx, writes...)
	return err
}
