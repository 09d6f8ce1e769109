// Package browse lists and reads a tenant's keys, for the API and the console. It signs in to the nodes as
// the tenant's read-only user, so the engine keeps it from changing anything and from seeing other tenants' keys.
//
// Its work does not count against the tenant's quotas, so it is bounded in other ways. A visit is one
// connection to one node. Each tenantd makes one visit to a node at a time, at the pace of package pace.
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
	// maxConcurrentVisits is the most visits that one tenantd makes at once. Further ones wait.
	maxConcurrentVisits = 4
	// Nodes are hashed to nodeQueues queues, each of which allows one visit at a time.
	nodeQueues   = 64
	visitTimeout = 5 * time.Second
	// maxTextBytes is the most that is kept of a name or an element.
	maxTextBytes = 4 << 10
)

// Keyspace is where a tenant's keys are.
type Keyspace struct {
	// Owners names the cluster of each partition.
	Owners []string
	// Databases has the tenant's database on each of its clusters.
	Databases []Database
}

// Database is a tenant's database on one cluster.
type Database struct {
	Cluster   string
	Access    engine.Access
	Primaries []string
}

// owner returns the cluster that serves a key. During a migration, another cluster may hold a copy.
func (k Keyspace) owner(key string) string {
	return k.Owners[keyhash.Partition(keyhash.Tag([]byte(key)))]
}

// Text is bytes that a tenant stored. Cut is true if it has only their start.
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

// Browser lists and reads keys. It is safe for concurrent use.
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

// node is the connection of one visit. Its commands go through the job, which paces them.
type node struct {
	*pace.Job
	build func() valkey.Builder
}

// visit waits for its turn at a node, connects, and calls work. Each step of the job has up to stepKeys keys.
func (b *Browser) visit(ctx context.Context, site Database, addr string, stepKeys int, work func(node) error) error {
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
	return work(node{job, client.B})
}

// describe returns the type, expiry and size of each key that still exists. It does not reset their idle
// times.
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
