package clients

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"
	"github.com/valkey-io/valkey-go/valkeylock"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

// dialValkeyGo differs from devtest.Client in leaving every option at its default.
func dialValkeyGo(t *testing.T, tenant tenant) valkey.Client {
	t.Helper()
	client := must(t, of(valkey.NewClient(must(t, of(valkey.ParseURL(tenant.url()))))))
	t.Cleanup(client.Close)
	return client
}

// withValkeyGo gives a test two clients, so that one can change what the other has read.
func withValkeyGo(t *testing.T, test func(ctx context.Context, t *testing.T, client, other valkey.Client)) {
	t.Helper()
	withTenants(t, bothModes(), func(t *testing.T, tenant tenant) {
		test(bounded(t), t, dialValkeyGo(t, tenant), dialValkeyGo(t, tenant))
	})
}

func set(ctx context.Context, t *testing.T, client valkey.Client, key, value string) {
	t.Helper()
	expect(t, of(client.Do(ctx, client.B().Set().Key(key).Value(value).Build()).ToString()), "OK")
}

// cachedGet keeps its answer for longer than any test runs, so that only an
// invalidation can change it.
func cachedGet(ctx context.Context, client valkey.Client, key string) valkey.ValkeyResult {
	return client.DoCache(ctx, client.B().Get().Key(key).Cache(), time.Hour)
}

func TestValkeyGoPipelinesToAStandaloneServer(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, _ valkey.Client) {
		equal(t, client.Mode(), valkey.ClientModeStandalone)
		keys := unrelatedKeys(200)
		var commands valkey.Commands
		for _, key := range keys {
			commands = append(commands, client.B().Set().Key(key).Value(key).Build(), client.B().Getdel().Key(key).Build())
		}
		replies := client.DoMulti(ctx, commands...)
		for i, key := range keys {
			expect(t, of(replies[2*i].ToString()), "OK")
			expect(t, of(replies[2*i+1].ToString()), key)
		}
	})
}

func TestValkeyGoConnectsOverTLS(t *testing.T) {
	withTenants(t, []setup{overTLS}, func(t *testing.T, tenant tenant) {
		options := must(t, of(valkey.ParseURL(tenant.url())))
		options.TLSConfig.RootCAs = tenant.trusted.ClientConfig().RootCAs
		client := must(t, of(valkey.NewClient(options)))
		defer client.Close()
		expect(t, of(client.Do(bounded(t), client.B().AclWhoami().Build()).ToString()), tenant.credential.Username)
	})
}

func TestValkeyGoDoCacheHitsUntilTheKeyChanges(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, other valkey.Client) {
		for _, key := range unrelatedKeys(30) {
			equal(t, cachedGet(ctx, client, key).Error(), error(valkey.Nil))
			// The second round shows that a key is tracked again after an invalidation.
			for _, value := range []string{"first", "second"} {
				set(ctx, t, other, key, value)
				devtest.Eventually(t, func() error { return differs(of(cachedGet(ctx, client, key).ToString()), value) })
				again := cachedGet(ctx, client, key)
				expect(t, of(again.ToString()), value)
				equal(t, again.IsCacheHit(), true)
			}
		}
	})
}

func TestValkeyGoDoCacheIsEmptiedByAFlush(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, other valkey.Client) {
		set(ctx, t, other, "key", "value")
		expect(t, of(cachedGet(ctx, client, "key").ToString()), "value")
		devtest.Check(t, other.Do(ctx, other.B().Flushdb().Build()).Error())
		devtest.Eventually(t, func() error { return differs(of(cachedGet(ctx, client, "key").Error(), nil), error(valkey.Nil)) })
	})
}

func TestValkeyGoMGetCacheRefetchesOnlyWhatChanged(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, other valkey.Client) {
		keys := unrelatedKeys(30)
		for _, key := range keys {
			set(ctx, t, other, key, key)
		}
		values := must(t, of(valkey.MGetCache(client, ctx, time.Hour, keys)))
		for _, key := range keys {
			value := values[key]
			expect(t, of(value.ToString()), key)
			equal(t, value.IsCacheHit(), false)
		}

		set(ctx, t, other, keys[0], "changed")
		devtest.Eventually(t, func() error {
			values = must(t, of(valkey.MGetCache(client, ctx, time.Hour, keys)))
			value := values[keys[0]]
			return differs(of(value.ToString()), "changed")
		})
		for _, key := range keys[1:] {
			value := values[key]
			expect(t, of(value.ToString()), key)
			equal(t, value.IsCacheHit(), true)
		}
	})
}

// Unlike MGetCache, a cached MGET puts all of its keys in one transaction.
func TestValkeyGoCachedMGETOverUnrelatedKeys(t *testing.T) {
	withTenants(t, bothModesAndSplit(), func(t *testing.T, tenant tenant) {
		ctx, client, other := bounded(t), dialValkeyGo(t, tenant), dialValkeyGo(t, tenant)
		read := func() outcome[[]string] {
			return of(client.DoCache(ctx, client.B().Mget().Key("a", "b").Cache(), time.Hour).AsStrSlice())
		}
		set(ctx, t, other, "a", "1")
		set(ctx, t, other, "b", "2")
		if tenant.refusesUnrelatedKeys() {
			_, err := read().Result()
			expectError(t, err, "CROSSSLOT")
			return
		}
		expect(t, read(), []string{"1", "2"})
		set(ctx, t, other, "b", "3")
		devtest.Eventually(t, func() error { return differs(read(), []string{"1", "3"}) })
	})
}

func TestValkeyGoLuaRunsOnEveryNode(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, _ valkey.Client) {
		add := valkey.NewLuaScript(`return redis.call('INCRBY', KEYS[1], ARGV[1])`)
		read := valkey.NewLuaScriptReadOnly(`return server.call('GET', KEYS[1])`)
		var batch []valkey.LuaExec
		for _, key := range unrelatedKeys(30) {
			expect(t, of(add.Exec(ctx, client, []string{key}, []string{"2"}).AsInt64()), 2)
			expect(t, of(read.Exec(ctx, client, []string{key}, nil).ToString()), "2")
			batch = append(batch, valkey.LuaExec{Keys: []string{key}, Args: []string{"3"}})
		}
		replies := add.ExecMulti(ctx, client, batch...)
		for i := range batch {
			expect(t, of(replies[i].AsInt64()), 5)
		}
	})
}

func TestValkeyGoReceivesUntilItUnsubscribes(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, other valkey.Client) {
		b := client.B()
		for _, kind := range []struct {
			subscribe, publish, unsubscribe valkey.Completed
			want                            valkey.PubSubMessage
		}{
			{
				b.Subscribe().Channel("news").Build(), b.Publish().Channel("news").Message("plain").Build(),
				b.Unsubscribe().Channel("news").Build(), valkey.PubSubMessage{Channel: "news", Message: "plain"},
			},
			{
				b.Psubscribe().Pattern("room.*").Build(), b.Publish().Channel("room.1").Message("pattern").Build(),
				b.Punsubscribe().Pattern("room.*").Build(), valkey.PubSubMessage{Pattern: "room.*", Channel: "room.1", Message: "pattern"},
			},
			{
				b.Ssubscribe().Channel("orders").Build(), b.Spublish().Channel("orders").Message("sharded").Build(),
				b.Sunsubscribe().Channel("orders").Build(), valkey.PubSubMessage{Channel: "orders", Message: "sharded"},
			},
		} {
			// Room for the confirmations of both subscribing and unsubscribing.
			confirmed, messages, ended := make(chan int64, 2), make(chan valkey.PubSubMessage, 1), make(chan error, 1)
			hooked := valkey.WithOnSubscriptionHook(ctx, func(s valkey.PubSubSubscription) { confirmed <- s.Count })
			go func() {
				ended <- client.Receive(hooked, kind.subscribe, func(m valkey.PubSubMessage) { messages <- m })
			}()
			equal(t, receive(t, confirmed), 1)

			expect(t, of(other.Do(ctx, kind.publish).AsInt64()), 1)
			equal(t, receive(t, messages), kind.want)
			// The library sends ordinary commands on a subscribed connection.
			set(ctx, t, client, "key", "value")
			devtest.Check(t, client.Do(ctx, kind.unsubscribe).Error())
			devtest.Check(t, receive(t, ended))
		}
	})
}

func TestValkeyGoDedicatedWatchAbortsOnlyAfterAChange(t *testing.T) {
	withValkeyGo(t, func(ctx context.Context, t *testing.T, client, other valkey.Client) {
		incrementWatched := func(between func()) error {
			return client.Dedicated(func(c valkey.DedicatedClient) error {
				expect(t, of(c.Do(ctx, c.B().Watch().Key("count").Build()).ToString()), "OK")
				between()
				return c.DoMulti(ctx, c.B().Multi().Build(), c.B().Incr().Key("count").Build(), c.B().Exec().Build())[2].Error()
			})
		}
		if err := incrementWatched(func() { set(ctx, t, other, "count", "100") }); !errors.Is(err, valkey.Nil) {
			t.Fatalf("EXEC after a change gave %v, want a null", err)
		}
		devtest.Check(t, incrementWatched(func() { set(ctx, t, other, "unwatched", "1") }))
		expect(t, of(client.Do(ctx, client.B().Get().Key("count").Build()).ToString()), "101")
	})
}

// Its scripts take, extend and give back the lock.
func TestValkeyGoLockHasOneHolderAtATime(t *testing.T) {
	withTenants(t, bothModes(), func(t *testing.T, tenant tenant) {
		dial := func() valkeylock.Locker {
			options := valkeylock.LockerOption{ClientOption: must(t, of(valkey.ParseURL(tenant.url()))), KeyValidity: time.Minute, TryNextAfter: time.Minute}
			locker := must(t, of(valkeylock.NewLocker(options)))
			t.Cleanup(locker.Close)
			return locker
		}
		ctx, first, second := bounded(t), dial(), dial()
		_, unlock, err := first.WithContext(ctx, "lock")
		devtest.Check(t, err)
		if _, _, err := second.TryWithContext(ctx, "lock"); !errors.Is(err, valkeylock.ErrNotLocked) {
			t.Fatalf("a second holder got %v", err)
		}
		unlock()
		_, unlock, err = second.WithContext(ctx, "lock")
		devtest.Check(t, err)
		unlock()
	})
}
