// Package browse looks at a tenant's keys for its people. It signs in to the nodes as
// the tenant's read-only user, so the engine keeps it from changing anything and from
// other tenants' keys. Each look does a bounded amount of work, outside the quotas,
// and a node gets one look at a time, at the pace of package pace.
package browse

import (
	"context"
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/semaphore"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/engine/pace"
	"example.com/leasehold/internal/keyhash"
)

const (
	// maxConcurrentVisits is the most that one tenantd runs. Others wait their turn.
	maxConcurrentVisits = 4
	// nodeQueues is how many queues the nodes are spread over. Nodes that share one take turns.
	nodeQueues   = 64
	visitTimeout = 5 * time.Second
	// maxTextBytes is the most that is kept of a name or an element.
	maxTextBytes = 4 << 10
)

// Keyspace is where a tenant's keys are.
type Keyspace struct {
	// Owners names the cluster of each partition.
	Owners []string
	Sites  []Site
}

// Site is a tenant's database on one cluster.
type Site struct {
	Cluster   string
	Access    engine.Access
	Primaries []string
}

// owner tells a key from the copy that a migration keeps on another cluster.
func (k Keyspace) owner(key string) string {
	return k.Owners[keyhash.Partition(keyhash.Tag([]byte(key)))]
}

// Text is bytes that a tenant stored, or the start of them.
type Text struct {
	Bytes []byte
	Cut   bool
}

func clip(text string) Text {
	return Text{[]byte(text[:min(len(text), maxTextBytes)]), len(text) > maxTextBytes}
}

// Key is what is known of a key without reading it.
type Key struct {
	Name Text
	Type string
	// TTLMS is negative for a key that does not expire.
	TTLMS, Bytes int64
}

// Browser takes looks. It is safe for concurrent use.
type Browser struct {
	slots *semaphore.Weighted
	nodes [nodeQueues]*semaphore.Weighted
}

// New returns a Browser.
func New() *Browser {
	b := &Browser{slots: semaphore.NewWeighted(maxConcurrentVisits)}
	for i := range b.nodes {
		b.nodes[i] = semaphore.NewWeighted(1)
	}
	return b
}

// node is a connection for one look. Its commands go through the job.
type node struct {
	*pace.Job
	build func() valkey.Builder
}

// visit runs a look at one node, in steps of up to stepKeys.
func (b *Browser) visit(ctx context.Context, site Site, addr string, stepKeys int, look func(node) error) error {
	for _, queue := range []*semaphore.Weighted{b.nodes[xxhash.Sum64String(addr)%nodeQueues], b.slots} {
		if err := queue.Acquire(ctx, 1); err != nil {
			return err
		}
		defer queue.Release(1)
	}
	client, err := site.Access.Dial(addr)
	if err != nil {
		return err
	}
	defer client.Close()
	job := pace.NewJob(client, stepKeys)
	defer job.Rest(ctx)
	return look(node{job, client.B})
}

// describe leaves out the keys that have gone. It does not touch their idle times.
func (n node) describe(ctx context.Context, names []string) (keys []Key, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	var commands valkey.Commands
	for _, name := range names {
		commands = append(commands, n.build().Type().Key(name).Build(), n.build().Pttl().Key(name).Build(), n.build().MemoryUsage().Key(name).Build())
	}
	replies := n.Do(ctx, commands...)
	for i, name := range names {
		kind, err := replies[3*i].ToString()
		if err != nil {
			return nil, err
		}
		ttl, errTTL := replies[3*i+1].AsInt64()
		size, errSize := replies[3*i+2].AsInt64()
		if kind == "none" || valkey.IsValkeyNil(errSize) {
			continue
		} else if err := errors.Join(errTTL, errSize); err != nil {
			return nil, err
		}
		keys = append(keys, Key{clip(name), kind, ttl, size})
	}
	return keys, nil
}
