// Package browse looks at a tenant's keys for its people. It signs in to the nodes as
// the tenant's read-only user, so the engine keeps it from changing anything and from
// other tenants' keys. Each look does a bounded amount of work, outside the quotas.
package browse

import (
	"context"
	"errors"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/semaphore"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

const (
	// looksAtOnce is the most that one tenantd runs. Others wait their turn.
	looksAtOnce = 4
	lookTimeout = 5 * time.Second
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
type Browser struct{ turns *semaphore.Weighted }

// New returns a Browser.
func New() *Browser { return &Browser{semaphore.NewWeighted(looksAtOnce)} }

// visit runs a look at one node.
func (b *Browser) visit(ctx context.Context, site Site, addr string, look func(valkey.Client) error) error {
	if err := b.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.turns.Release(1)
	client, err := site.Access.Dial(addr)
	if err != nil {
		return err
	}
	defer client.Close()
	return look(client)
}

// describe leaves out the keys that have gone. It does not touch their idle times.
func describe(ctx context.Context, client valkey.Client, names []string) (keys []Key, err error) {
	var commands valkey.Commands
	for _, name := range names {
		commands = append(commands, client.B().Type().Key(name).Build(), client.B().Pttl().Key(name).Build(), client.B().MemoryUsage().Key(name).Build())
	}
	replies := client.DoMulti(ctx, commands...)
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
