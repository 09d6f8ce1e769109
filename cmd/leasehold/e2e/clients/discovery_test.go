//go:build clients

package clients

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/redis/go-redis/v9"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestProgramGoRedis(t *testing.T) {
	withTenants(t, []setup{noOptions}, func(t *testing.T, tenant tenant) {
		useGoRedis(bounded(t), t, dialGoRedis(t, tenant.url()))
	})
}

func TestProgramClusterGoRedis(t *testing.T) {
	withTenants(t, forClusterClients(), useGoRedisCluster)
}

func useGoRedisCluster(t *testing.T, tenant tenant) {
	for _, protocol := range []int{3, 2} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			options := must(t, of(redis.ParseClusterURL(tenant.url())))
			options.Protocol = protocol
			ctx, client := bounded(t), redis.NewClusterClient(options)
			t.Cleanup(func() { devtest.Check(t, client.Close()) })

			var slots int
			for _, shard := range must(t, client.ClusterShards(ctx)) {
				slots += countSlots(shard.Slots)
				for _, node := range shard.Nodes {
					equal(t, fmt.Sprintf("%s:%d", node.Endpoint, node.Port), tenant.addr)
				}
			}
			equal(t, slots, 16384)
			expect(t, client.ClusterKeySlot(ctx, "{user}:visits"), 5474)

			devtest.Check(t, client.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return node.FlushDB(ctx).Err() }))
			useGoRedis(ctx, t, client)
		})
	}
}

func countSlots(spans []redis.SlotRange) (count int) {
	for _, span := range spans {
		count += int(span.End - span.Start + 1)
	}
	return count
}

func TestProgramSentinelGoRedis(t *testing.T) {
	withTenants(t, forSentinelClients(), func(t *testing.T, tenant tenant) {
		useGoRedisSentinel(t, tenant.addr, tenant.addr, tenant.credential.Secret)
	})
}

func useGoRedisSentinel(t *testing.T, sentinelAddr, primaryAddr, secret string) {
	const name = "any-name"
	ctx := bounded(t)
	sentinel := redis.NewSentinelClient(&redis.Options{Addr: sentinelAddr, Password: secret})
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: name, SentinelAddrs: []string{sentinelAddr}, SentinelPassword: secret, Password: secret,
	})
	t.Cleanup(func() { devtest.Check(t, errors.Join(client.Close(), sentinel.Close())) })

	host, port, err := net.SplitHostPort(primaryAddr)
	devtest.Check(t, err)
	expect(t, sentinel.GetMasterAddrByName(ctx, name), []string{host, port})
	// The failover client only logs a failure of this.
	equal(t, len(must(t, sentinel.Sentinels(ctx, name))), 0)
	useGoRedis(ctx, t, client)
}

// useGoRedis does, on an empty tenant, what an application does with any kind of go-redis client.
func useGoRedis(ctx context.Context, t *testing.T, client redis.UniversalClient) {
	keys, pipe := unrelatedKeys(200), client.Pipeline()
	var reads []*redis.StringCmd
	for _, key := range keys {
		expect(t, client.Set(ctx, key, key, 0), "OK")
		expect(t, client.Get(ctx, key), key)
		pipe.Append(ctx, key, "!")
		reads = append(reads, pipe.Get(ctx, key))
	}
	must(t, of(pipe.Exec(ctx)))
	for i, key := range keys {
		expect(t, reads[i], key+"!")
	}
	expect(t, client.DBSize(ctx), int64(len(keys)))

	devtest.Check(t, client.Watch(ctx, func(tx *redis.Tx) error {
		_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.IncrBy(ctx, "{user}:visits", 2)
			pipe.Set(ctx, "{user}:name", "Ada", 0)
			return nil
		})
		return err
	}, "{user}:visits"))
	expect(t, client.MGet(ctx, "{user}:visits", "{user}:name"), []any{"2", "Ada"})

	script := redis.NewScript(`return {redis.call('INCR', KEYS[1]), redis.call('INCRBY', KEYS[2], ARGV[1])}`)
	for _, tag := range unrelatedKeys(30) {
		expect(t, of(script.Run(ctx, client, []string{"{" + tag + "}:a", "{" + tag + "}:b"}, 5).Int64Slice()), []int64{1, 5})
	}

	for _, kind := range []struct {
		subscribe func(context.Context, ...string) *redis.PubSub
		publish   func(context.Context, string, any) *redis.IntCmd
	}{{client.Subscribe, client.Publish}, {client.SSubscribe, client.SPublish}} {
		subscription := kind.subscribe(ctx, "news")
		must(t, of(subscription.Receive(ctx)))
		must(t, kind.publish(ctx, "news", "hello"))
		equal(t, receive(t, subscription.Channel()), &redis.Message{Channel: "news", Payload: "hello"})
		devtest.Check(t, subscription.Close())
	}
}
