"""redis-py: commands, pipelines, scripts, pub/sub, its lock, its cache and asyncio."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import redis
import redis.asyncio
from redis.cache import CacheConfig

from harness import MAXMEMORY_POLICY, PATIENCE, REFUSES_UNRELATED_KEYS, UNRELATED_KEYS, URL, equal, eventually, raises, run

client = redis.from_url(URL)
other = redis.from_url(URL)


def replies_decode_in_both_protocols():
    for r in client, redis.from_url(URL, protocol=3):
        equal(r.set("text", b"a\r\n\0b", ex=3600), True)
        equal(r.mget("missing", "text"), [None, b"a\r\n\0b"])
        r.hset("hash", mapping={"a": 1, "b": 2})
        equal(r.hgetall("hash"), {b"a": b"1", b"b": b"2"})
        r.zadd("scores", {"a": 1.5})
        equal(r.zscore("scores", "a"), 1.5)
        equal(r.info()["db0"]["keys"], 3)
        equal(r.config_get("maxmemory-policy"), {"maxmemory-policy": MAXMEMORY_POLICY})
        equal(r.client_info()["lib-name"], "redis-py")
        equal(r.delete("text", "hash", "scores", "missing"), 3)


def count_in(pipeline, keys):
    for i, key in enumerate(keys):
        pipeline.incrby(key, i)
    equal(pipeline.execute(), list(range(len(keys))))


def pipeline_without_a_transaction_takes_any_keys():
    count_in(client.pipeline(transaction=False), UNRELATED_KEYS)


def default_pipeline_within_a_hash_tag():
    count_in(client.pipeline(), ["{user}:" + key for key in UNRELATED_KEYS])


def default_pipeline_over_unrelated_keys():
    if REFUSES_UNRELATED_KEYS:
        with raises(redis.ResponseError, "split_transactions"):
            count_in(client.pipeline(), UNRELATED_KEYS)
        equal(client.dbsize(), 0)
    else:
        count_in(client.pipeline(), UNRELATED_KEYS)


def transaction_is_retried_after_a_change():
    client.set("count", 1)
    seen = []

    def double(pipeline):
        seen.append(int(pipeline.get("count")))
        if len(seen) == 1:
            other.set("count", 10)
        pipeline.multi()
        pipeline.set("count", 2 * seen[-1])

    client.transaction(double, "count")
    equal((seen, client.get("count")), ([1, 10], b"20"))


def script_runs_on_every_node_and_after_a_flush():
    add = client.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
    equal([add([key], [2]) for key in UNRELATED_KEYS], [2] * len(UNRELATED_KEYS))
    client.script_flush()
    pipeline = client.pipeline()
    add(UNRELATED_KEYS[:1], [3], client=pipeline)
    equal(pipeline.execute(), [5])


def scan_iter_finds_every_key():
    client.mset({prefix + key: "" for key in UNRELATED_KEYS for prefix in ("", "other:")})
    equal({key.decode() for key in client.scan_iter("key:*")}, set(UNRELATED_KEYS))


def subscriber_gets_plain_and_pattern_messages():
    with client.pubsub() as subscriber:

        def receive():
            message = subscriber.get_message(timeout=PATIENCE)
            return message["type"], message["channel"], message["data"]

        subscriber.subscribe("news")
        subscriber.psubscribe("room.*")
        equal([receive(), receive()], [("subscribe", b"news", 1), ("psubscribe", b"room.*", 2)])
        equal(other.publish("news", "one"), 1)
        equal(receive(), ("message", b"news", b"one"))
        equal(other.publish("room.1", "two"), 1)
        equal(receive(), ("pmessage", b"room.1", b"two"))


def blocking_pop_wakes():
    with ThreadPoolExecutor() as pool:
        popped = pool.submit(client.blpop, "jobs", PATIENCE)
        eventually(lambda: any(c["cmd"] == "blpop" for c in other.client_list()), True)
        other.rpush("jobs", "work")
        equal(popped.result(), (b"jobs", b"work"))


def lock_has_one_holder_at_a_time():
    with client.lock("lock", timeout=PATIENCE) as lock:
        equal(other.lock("lock").acquire(blocking=False), False)
        equal(lock.extend(3600), True)
        equal(client.ttl("lock") > PATIENCE, True)

    def increment(_):
        with client.lock("lock", timeout=PATIENCE, sleep=0.005):
            client.set("count", int(client.get("count") or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(40)))
    equal(client.get("count"), b"40")


def client_side_cache_serves_until_a_key_changes():
    with redis.from_url(URL, protocol=3, cache_config=CacheConfig()) as caching:
        for key in UNRELATED_KEYS:
            # The second change shows that a key is tracked again after an invalidation.
            for value in b"first", b"second", b"third":
                other.set(key, value)
                eventually(lambda: caching.get(key), value)
        other.mset({"a": 1, "b": 2})
        equal(caching.mget("a", "b"), [b"1", b"2"])
        other.set("b", 3)
        eventually(lambda: caching.mget("a", "b"), [b"1", b"3"])

        # A read that the cache serves leaves the connection's last command as it was.
        equal(caching.get("a"), b"1")
        connection = caching.client_id()
        equal(caching.get("a"), b"1")
        equal(other.client_list(client_id=[str(connection)])[0]["cmd"], "client|id")

        other.flushdb()
        eventually(lambda: caching.get("a"), None)


def asyncio_client_runs_commands_at_once():
    async def count():
        async with redis.asyncio.from_url(URL) as r:
            return await asyncio.gather(*(r.incrby(key, i) for i, key in enumerate(UNRELATED_KEYS)))

    equal(asyncio.run(count()), list(range(len(UNRELATED_KEYS))))


run(
    f"redis-py {redis.__version__}",
    [
        replies_decode_in_both_protocols,
        pipeline_without_a_transaction_takes_any_keys,
        default_pipeline_within_a_hash_tag,
        default_pipeline_over_unrelated_keys,
        transaction_is_retried_after_a_change,
        script_runs_on_every_node_and_after_a_flush,
        scan_iter_finds_every_key,
        subscriber_gets_plain_and_pattern_messages,
        blocking_pop_wakes,
        lock_has_one_holder_at_a_time,
        client_side_cache_serves_until_a_key_changes,
        asyncio_client_runs_commands_at_once,
    ],
    before_each=client.flushdb,
)
