// This runs ioredis's cluster client: discovery, many slots, pipelines, transactions, scripts and pub/sub.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { Cluster } = require('ioredis');
const { url, parts, unrelatedKeys, failOnError, run } = require('./harness');

const { address, username, password } = parts;

async function connect(afterwards, options = {}) {
  const cluster = failOnError(new Cluster([url], { redisOptions: { username, password }, ...options }));
  cluster.on('node error', (error) => cluster.emit('error', error));
  afterwards(() => cluster.quit());
  await once(cluster, 'ready');
  return cluster;
}

const tagged = unrelatedKeys.map((key) => `{user}:${key}`);

function countIn(batch) {
  tagged.forEach((key, i) => batch.incrby(key, i));
  return batch.exec();
}

run('ioredis', {
  async 'every slot is at the address that it was given'(afterwards) {
    const cluster = await connect(afterwards);
    assert.equal(cluster.slots.filter(Boolean).length, 16384);
    assert.deepEqual([...new Set(cluster.slots.flat())], [address]);
  },

  async 'keys of many slots are written and read'(afterwards) {
    const cluster = await connect(afterwards);
    const keys = Array.from({ length: 500 }, (_, i) => `many:${i}`);
    assert.deepEqual(await Promise.all(keys.map((key) => cluster.set(key, key))), keys.map(() => 'OK'));
    assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);
    const sizes = await Promise.all(cluster.nodes('master').map((node) => node.dbsize()));
    assert.equal(sizes.reduce((a, b) => a + b), keys.length);
  },

  async 'automatic pipelines take any keys'(afterwards) {
    const cluster = await connect(afterwards, { enableAutoPipelining: true });
    assert.deepEqual(await Promise.all(unrelatedKeys.map((key, i) => cluster.incrby(key, i))), unrelatedKeys.map((_, i) => i));
  },

  async 'a pipeline and a transaction within a hash tag'(afterwards) {
    const cluster = await connect(afterwards);
    assert.deepEqual(await countIn(cluster.pipeline()), tagged.map((_, i) => [null, i]));
    assert.deepEqual(await countIn(cluster.multi()), tagged.map((_, i) => [null, 2 * i]));
  },

  async 'a script runs within each hash tag'(afterwards) {
    const cluster = await connect(afterwards);
    cluster.defineCommand('raise', { numberOfKeys: 2, lua: "return {redis.call('INCR', KEYS[1]), redis.call('INCRBY', KEYS[2], ARGV[1])}" });
    for (const tag of unrelatedKeys) {
      assert.deepEqual(await cluster.raise(`{${tag}}:a`, `{${tag}}:b`, 5), [1, 5]);
    }
  },

  async 'a subscriber gets plain and sharded messages'(afterwards) {
    const [publisher, subscriber] = [await connect(afterwards), await connect(afterwards, { shardedSubscribers: true })];
    for (const [subscribe, publish, event] of [['subscribe', 'publish', 'message'], ['ssubscribe', 'spublish', 'smessage']]) {
      await subscriber[subscribe]('news');
      const message = once(subscriber, event);
      await publisher[publish]('news', event);
      const [channel, text] = await message;
      assert.deepEqual([channel, text], ['news', event]);
    }
  },
});
