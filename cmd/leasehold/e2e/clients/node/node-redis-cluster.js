// This runs node-redis's cluster client: discovery, many slots, pipelines, transactions, scripts and pub/sub.

const assert = require('node:assert/strict');
const { createCluster, defineScript } = require('redis');
const { url, parts, unrelatedKeys, eventually, failOnError, run } = require('./harness');

const { address, username, password } = parts;

async function connect(afterwards, options = {}) {
  const cluster = failOnError(createCluster({ rootNodes: [{ url }], defaults: { username, password }, ...options }));
  cluster.on('node-error', (error) => cluster.emit('error', error));
  await cluster.connect();
  afterwards(() => cluster.close());
  return cluster;
}

const tagged = unrelatedKeys.map((key) => `{user}:${key}`);

function countIn(multi) {
  tagged.forEach((key, i) => multi.incrBy(key, i));
  return multi;
}

run('redis', {
  async 'every slot is at the address that it was given, in both protocols'(afterwards) {
    for (const options of [{}, { RESP: 2 }]) {
      const cluster = await connect(afterwards, options);
      assert.equal(cluster.slots.filter(Boolean).length, 16384);
      assert.deepEqual([...cluster.nodeByAddress.keys()], [address]);
    }
  },

  async 'keys of many slots are written and read'(afterwards) {
    const cluster = await connect(afterwards);
    const keys = Array.from({ length: 500 }, (_, i) => `many:${i}`);
    assert.deepEqual(await Promise.all(keys.map((key) => cluster.set(key, key))), keys.map(() => 'OK'));
    assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);
    const sizes = await Promise.all(cluster.masters.map(async (node) => (await cluster.nodeClient(node)).dbSize()));
    assert.equal(sizes.reduce((a, b) => a + b), keys.length);
  },

  async 'a pipeline and a transaction within a hash tag'(afterwards) {
    const cluster = await connect(afterwards);
    assert.deepEqual(await countIn(cluster.multi()).execAsPipeline(), tagged.map((_, i) => i));
    assert.deepEqual(await countIn(cluster.multi()).exec(), tagged.map((_, i) => 2 * i));
  },

  async 'a script runs within each hash tag'(afterwards) {
    const raise = defineScript({
      NUMBER_OF_KEYS: 2,
      SCRIPT: "return {redis.call('INCR', KEYS[1]), redis.call('INCRBY', KEYS[2], ARGV[1])}",
      parseCommand(parser, tag, step) {
        parser.pushKeys([`{${tag}}:a`, `{${tag}}:b`]);
        parser.push(String(step));
      },
    });
    const cluster = await connect(afterwards, { scripts: { raise } });
    for (const tag of unrelatedKeys) {
      assert.deepEqual(await cluster.raise(tag, 5), [1, 5]);
    }
  },

  async 'a subscriber gets plain and sharded messages'(afterwards) {
    const [publisher, subscriber] = [await connect(afterwards), await connect(afterwards)];
    for (const [subscribe, publish] of [['subscribe', 'publish'], ['sSubscribe', 'sPublish']]) {
      const messages = [];
      await subscriber[subscribe]('news', (message, channel) => messages.push([channel, message]));
      await publisher[publish]('news', publish);
      await eventually(() => messages, [['news', publish]]);
    }
  },
});
