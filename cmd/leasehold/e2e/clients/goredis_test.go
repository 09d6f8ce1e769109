package clients

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func dialGoRedis(t *testing.T, url string) *redis.Client {
	t.Helper()
	client := redis.NewClient(must(t, of(redis.ParseURL(url))))
	t.Cleanup(func() { devtest.Check(t, client.Close()) })
	return client
}

// withGoRedis runs a test in both protocols for each setup.
func withGoRedis(t *testing.T, setups []setup, test func(context.Context, *testing.T, *redis.Client, tenant)) {
	t.Helper()
	for _, protocol := range []struct{ name, query string }{{"RESP3", ""}, {"RESP2", "?protocol=2"}} {
		t.Run(protocol.name, func(t *testing.T) {
			withTenants(t, setups, func(t *testing.T, tenant tenant) {
				test(bounded(t), t, dialGoRedis(t, tenant.url()+protocol.query), tenant)
			})
		})
	}
}

func TestGoRedisSignsInWithEveryFormOfURL(t *testing.T) {
	withTenants(t, bothModes(), func(t *testing.T, tenant tenant) {
		for _, url := range []string{tenant.url(), tenant.url() + "/0", tenant.urlAs(""), tenant.urlAs("default")} {
			expect(t, dialGoRedis(t, url).ACLWhoAmI(bounded(t)), tenant.credential.Username)
		}
		expectError(t, dialGoRedis(t, tenant.url()+"/16").Ping(bounded(t)).Err(), "DB index is out of range")
		expectError(t, dialGoRedis(t, tenant.urlAs("another")).Ping(bounded(t)).Err(), "WRONGPASS")
	})
}

func TestGoRedisConnectsOverTLS(t *testing.T) {
	withTenants(t, []setup{overTLS}, func(t *testing.T, tenant tenant) {
		options := must(t, of(redis.ParseURL(tenant.url())))
		options.TLSConfig.RootCAs = tenant.trusted.ClientConfig().RootCAs
		client := redis.NewClient(options)
		expect(t, client.ACLWhoAmI(bounded(t)), tenant.credential.Username)
		devtest.Check(t, client.Close())
	})
}

func TestGoRedisDecodesEachKindOfReply(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		// The library falls back to RESP2 in silence if its HELLO fails.
		equal(t, must(t, client.ClientInfo(ctx)).Resp, client.Options().Protocol)

		expect(t, client.Set(ctx, "text", "a\r\n\x00b", time.Hour), "OK")
		expect(t, client.Get(ctx, "text"), "a\r\n\x00b")
		equal(t, client.Get(ctx, "missing").Err(), error(redis.Nil))
		expectError(t, client.LPush(ctx, "text", "x").Err(), "WRONGTYPE")
		expect(t, client.HSet(ctx, "hash", "a", "1", "b", "2"), 2)
		expect(t, client.HGetAll(ctx, "hash"), map[string]string{"a": "1", "b": "2"})
		expect(t, client.SAdd(ctx, "set", "only"), 1)
		expect(t, client.SMembers(ctx, "set"), []string{"only"})
		scores := []redis.Z{{Score: 1.5, Member: "a"}, {Score: 2, Member: "b"}}
		expect(t, client.ZAdd(ctx, "scores", scores...), 2)
		expect(t, client.ZRangeWithScores(ctx, "scores", 0, -1), scores)

		expect(t, client.MSet(ctx, "a", "1", "b", "2", "c", "3"), "OK")
		expect(t, client.MGet(ctx, "c", "missing", "a", "b"), []any{"3", nil, "1", "2"})
		expect(t, client.Del(ctx, "a", "b", "c", "missing"), 3)

		equal(t, must(t, client.InfoMap(ctx))["Persistence"]["loading"], "0")
		expect(t, client.ConfigGet(ctx, "maxmemory-policy"), map[string]string{"maxmemory-policy": "allkeys-lru"})
		equal(t, must(t, client.Command(ctx))["get"].ReadOnly, true)
	})
}

func TestGoRedisPipelineAnswersInOrder(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		keys, pipe := unrelatedKeys(200), client.Pipeline()
		var reads []*redis.StringCmd
		for _, key := range keys {
			pipe.Set(ctx, key, key, 0)
			pipe.Append(ctx, key, "!")
			reads = append(reads, pipe.GetDel(ctx, key))
		}
		must(t, of(pipe.Exec(ctx)))
		for i, key := range keys {
			expect(t, reads[i], key+"!")
		}
	})
}

func TestGoRedisTxPipelineWithinAHashTag(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		pipe := client.TxPipeline()
		count, wrong := pipe.IncrBy(ctx, "{user}:visits", 2), pipe.LPush(ctx, "{user}:visits", "x")
		pipe.HSet(ctx, "{user}:profile", "name", "Ada")
		profile := pipe.HGetAll(ctx, "{user}:profile")
		_, err := pipe.Exec(ctx)
		expectError(t, err, "WRONGTYPE")
		expectError(t, wrong.Err(), "WRONGTYPE")
		expect(t, count, 2)
		expect(t, profile, map[string]string{"name": "Ada"})
	})
}

func TestGoRedisTxPipelineOverUnrelatedKeys(t *testing.T) {
	withGoRedis(t, bothModesAndSplit(), func(ctx context.Context, t *testing.T, client *redis.Client, tenant tenant) {
		pipe := client.TxPipeline()
		var counts []*redis.IntCmd
		for i, key := range unrelatedKeys(30) {
			counts = append(counts, pipe.IncrBy(ctx, key, int64(i)))
		}
		_, err := pipe.Exec(ctx)
		if tenant.refusesUnrelatedKeys() {
			expectError(t, err, "CROSSSLOT")
			expect(t, client.DBSize(ctx), 0)
			return
		}
		devtest.Check(t, err)
		for i, count := range counts {
			expect(t, count, int64(i))
		}
	})
}

// incrementWatched adds one to a key, calling between after its read.
func incrementWatched(ctx context.Context, client *redis.Client, key string, between func()) error {
	return client.Watch(ctx, func(tx *redis.Tx) error {
		n, err := tx.Get(ctx, key).Int()
		if err != nil {
			return err
		}
		between()
		_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Set(ctx, key, n+1, 0).Err() })
		return err
	}, key)
}

func TestGoRedisWatchLosesNoUpdate(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		expect(t, client.Set(ctx, "count", 0, 0), "OK")
		err := incrementWatched(ctx, client, "count", func() { expect(t, client.Set(ctx, "count", 100, 0), "OK") })
		equal(t, err, error(redis.TxFailedErr))

		var group errgroup.Group
		group.SetLimit(4)
		for range 40 {
			group.Go(func() error {
				for {
					if err := incrementWatched(ctx, client, "count", func() {}); !errors.Is(err, redis.TxFailedErr) {
						return err
					}
				}
			})
		}
		devtest.Check(t, group.Wait())
		expect(t, client.Get(ctx, "count"), "140")
	})
}

func TestGoRedisScriptRunsOnEveryNodeAndAfterAFlush(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		script := redis.NewScript(`return {redis.call('INCRBY', KEYS[1], ARGV[1]), KEYS[1]}`)
		expect(t, of(script.Run(ctx, client, []string{"first"}, 1).Slice()), []any{int64(1), "first"})
		for _, key := range unrelatedKeys(30) {
			expect(t, of(script.EvalSha(ctx, client, []string{key}, 5).Slice()), []any{int64(5), key})
		}
		expect(t, client.ScriptFlush(ctx), "OK")
		expect(t, script.Exists(ctx, client), []bool{false})
		expect(t, of(script.Run(ctx, client, []string{"first"}, 1).Slice()), []any{int64(2), "first"})
		expect(t, script.Load(ctx, client), script.Hash())
	})
}

func TestGoRedisReceivesEachKindOfMessage(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		for _, kind := range []struct {
			subscription *redis.PubSub
			publish      func(context.Context, string, any) *redis.IntCmd
			want         redis.Message
		}{
			{client.Subscribe(ctx, "news"), client.Publish, redis.Message{Channel: "news", Payload: "plain"}},
			{client.PSubscribe(ctx, "room.*"), client.Publish, redis.Message{Channel: "room.1", Pattern: "room.*", Payload: "pattern"}},
			{client.SSubscribe(ctx, "orders"), client.SPublish, redis.Message{Channel: "orders", Payload: "sharded"}},
		} {
			if confirmed, ok := must(t, of(kind.subscription.Receive(ctx))).(*redis.Subscription); !ok || confirmed.Count != 1 {
				t.Fatalf("the %s subscription was confirmed as %v", kind.want.Payload, confirmed)
			}
			// The library's health check, whose answer differs by protocol.
			devtest.Check(t, kind.subscription.Ping(ctx, "alive"))
			expect(t, of(kind.subscription.Receive(ctx)), any(&redis.Pong{Payload: "alive"}))

			expect(t, kind.publish(ctx, kind.want.Channel, kind.want.Payload), 1)
			equal(t, receive(t, kind.subscription.Channel()), &kind.want)
			devtest.Check(t, kind.subscription.Close())
		}
	})
}

func TestGoRedisScanIteratorFindsEveryKey(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		keys, pipe := unrelatedKeys(300), client.Pipeline()
		for _, key := range keys {
			pipe.MSet(ctx, key, "", "other:"+key, "")
		}
		must(t, of(pipe.Exec(ctx)))

		iterator := client.Scan(ctx, 0, "key:*", 0).Iterator()
		found := slices.Sorted(iterator.Vals(ctx))
		expect(t, of(slices.Compact(found), iterator.Err()), keys)
	})
}

// awaitBlocked waits until the gateway has one of the tenant's clients in a command.
func awaitBlocked(ctx context.Context, t *testing.T, client *redis.Client, command string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if list := must(t, client.ClientList(ctx)); !strings.Contains(list, " cmd="+command+" ") {
			return fmt.Errorf("no client is in %s:\n%s", command, list)
		}
		return nil
	})
}

func TestGoRedisBlockingPopWakesOrTimesOut(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		popped := make(chan *redis.StringSliceCmd, 1)
		go func() { popped <- client.BLPop(ctx, time.Minute, "{jobs}:urgent", "{jobs}:other") }()
		awaitBlocked(ctx, t, client, "blpop")
		expect(t, client.RPush(ctx, "{jobs}:other", "work"), 1)
		expect(t, receive(t, popped), []string{"{jobs}:other", "work"})

		// BLPop itself cannot wait for less than a second.
		equal(t, client.Do(ctx, "BLPOP", "empty", 0.01).Err(), error(redis.Nil))
	})
}

func TestGoRedisConsumerGroupReadsAndAcknowledges(t *testing.T) {
	withGoRedis(t, bothModes(), func(ctx context.Context, t *testing.T, client *redis.Client, _ tenant) {
		expect(t, client.XGroupCreateMkStream(ctx, "events", "workers", "$"), "OK")
		read := make(chan *redis.XStreamSliceCmd, 1)
		go func() {
			read <- client.XReadGroup(ctx, &redis.XReadGroupArgs{
				Group: "workers", Consumer: "one", Streams: []string{"events", ">"}, Block: time.Minute,
			})
		}()
		awaitBlocked(ctx, t, client, "xreadgroup")
		values := map[string]any{"kind": "signup"}
		id := must(t, client.XAdd(ctx, &redis.XAddArgs{Stream: "events", Values: values}))
		expect(t, receive(t, read), []redis.XStream{{Stream: "events", Messages: []redis.XMessage{{ID: id, Values: values}}}})

		equal(t, must(t, client.XPending(ctx, "events", "workers")).Consumers, map[string]int64{"one": 1})
		expect(t, client.XAck(ctx, "events", "workers", id), 1)
		equal(t, must(t, client.XInfoStream(ctx, "events")).LastGeneratedID, id)
	})
}
