"""redis-py's Sentinel client, with the gateway as its only Sentinel and the secret as both passwords."""

import urllib.parse

import redis

from harness import PATIENCE, UNRELATED_KEYS, URL, equal, raises, run

parts = urllib.parse.urlsplit(URL)
address = (parts.hostname, parts.port)

# This client never sends the name. It looks for it in SENTINEL MASTERS, so it must be one that the gateway lists.
NAME = parts.username


def connect(sentinel_password=parts.password, **options):
    return redis.Sentinel([address], sentinel_kwargs={"password": sentinel_password}, password=parts.password, **options)


def primary_is_at_the_same_address_in_both_protocols():
    # The Sentinel is always asked in RESP2, since this client cannot read a real one's answer in RESP3.
    for protocol in 2, 3:
        sentinel = connect(protocol=protocol)
        equal(sentinel.discover_master(NAME), address)
        equal(sentinel.discover_slaves(NAME), [])
        equal(sentinel.master_for(NAME).incr("visits"), protocol - 1)


def primary_takes_commands_and_transactions():
    primary = connect().master_for(NAME)
    equal(primary.role()[0], b"master")
    with primary.pipeline() as pipeline:
        for i, key in enumerate(UNRELATED_KEYS):
            pipeline.incrby(key, i)
        equal(pipeline.execute(), list(range(len(UNRELATED_KEYS))))


def reads_for_a_replica_fall_back_to_the_primary():
    sentinel = connect()
    equal(sentinel.master_for(NAME).set("greeting", "hello"), True)
    equal(sentinel.slave_for(NAME).get("greeting"), b"hello")


def subscriber_gets_a_message():
    primary = connect().master_for(NAME)
    with primary.pubsub() as subscriber:
        subscriber.subscribe("news")
        equal(subscriber.get_message(timeout=PATIENCE)["type"], "subscribe")
        primary.publish("news", "hello")
        equal(subscriber.get_message(timeout=PATIENCE)["data"], b"hello")


def wrong_sentinel_password_finds_no_primary():
    with raises(redis.sentinel.MasterNotFoundError, "AuthenticationError"):
        connect("wrong").discover_master(NAME)


run(
    f"redis-py {redis.__version__} with Sentinel",
    [
        primary_is_at_the_same_address_in_both_protocols,
        primary_takes_commands_and_transactions,
        reads_for_a_replica_fall_back_to_the_primary,
        subscriber_gets_a_message,
        wrong_sentinel_password_finds_no_primary,
    ],
)
