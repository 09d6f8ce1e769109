// ioredis: commands, transactions, scripts, pub/sub, blocking and streams.

const assert = require('node:assert/strict');
const Redis = require('ioredis');
const { url, refusesUnrelatedKeys, unrelatedKeys, eventually, failOnError, run } = require('./harness');

// connect also empties the tenant, so a check makes all its clients first.
async function connect(afterwards) {
  const client = failOnError(new Redis(url));
  afterwards(() => client.quit());
  await client.flushdb();
  return client;
}

const counted = unrelatedKeys.map((_, i) => [null, i]);

function countIn(batch, keys) {
  keys.forEach((key, i) => batch.incrby(key, i));
  return batch.exec();
}

async function awaitBlocked(client, command) {
  await eventually(async () => (await client.client('LIST')).includes(` cmd=${command} `), true);
}

run('ioredis', {
  async 'replies decode'(afterwards) {
    const client = await connect(afterwards);
    const bytes = Buffer.from([0, 255, 13, 10]);
    assert.equal(await client.set('bytes', bytes, 'EX', 3600), 'OK');
    assert.deepEqual(await client.mgetBuffer('missing', 'bytes'), [null, bytes]);
    await client.hset('hash', { a: '1', b: '2' });
    assert.deepEqual(await client.hgetall('hash'), { a: '1', b: '2' });
    await client.zadd('scores', 1.5, 'a');
    assert.deepEqual(await client.zrange('scores', 0, -1, 'WITHSCORES'), ['a', '1.5']);
    await assert.rejects(client.lpush('bytes', 'x'), /WRONGTYPE/);
  },

  async 'a pipeline takes any keys'(afterwards) {
    const client = await connect(afterwards);
    assert.deepEqual(await countIn(client.pipeline(), unrelatedKeys), counted);
  },

  async 'multi within a hash tag'(afterwards) {
    const client = await connect(afterwards);
    assert.deepEqual(await countIn(client.multi(), unrelatedKeys.map((key) => `{user}:${key}`)), counted);
  },

  async 'multi over unrelated keys'(afterwards) {
    const client = await connect(afterwards);
    const counts = countIn(client.multi(), unrelatedKeys);
    if (refusesUnrelatedKeys) {
      await assert.rejects(counts, /CROSSSLOT/);
      assert.equal(await client.dbsize(), 0);
    } else {
      assert.deepEqual(await counts, counted);
    }
  },

  async 'watch aborts only after a change'(afterwards) {
    const client = await connect(afterwards);
    const other = await connect(afterwards);
    await client.watch('count');
    await other.set('count', 10);
    assert.equal(await client.multi().incr('count').exec(), null);
    await client.watch('count');
    assert.deepEqual(await client.multi().incr('count').exec(), [[null, 11]]);
  },

  // The library sends a script's text once, and from then on only its digest, for any key.
  async 'a defined command runs on every node and after a flush'(afterwards) {
    const client = await connect(afterwards);
    client.defineCommand('add', { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });
    const pipeline = client.pipeline();
    unrelatedKeys.forEach((key, i) => pipeline.add(key, i));
    assert.deepEqual(await pipeline.exec(), counted);
    await client.script('FLUSH');
    assert.equal(await client.add(unrelatedKeys[1], 3), 4);
  },

  async 'the scan stream finds every key'(afterwards) {
    const client = await connect(afterwards);
    await client.mset(unrelatedKeys.flatMap((key) => [key, '', `other:${key}`, '']));
    const found = (await client.scanStream({ match: 'key:*' }).toArray()).flat();
    assert.deepEqual([...new Set(found)].sort(), unrelatedKeys);
  },

  async 'a subscriber gets each kind of message'(afterwards) {
    const subscriber = await connect(afterwards);
    const client = await connect(afterwards);
    const got = [];
    for (const kind of ['message', 'pmessage', 'smessage']) {
      subscriber.on(kind, (...parts) => got.push([kind, ...parts].join(' ')));
    }
    assert.equal(await subscriber.subscribe('news'), 1);
    assert.equal(await subscriber.psubscribe('room.*'), 2);
    assert.equal(await subscriber.ssubscribe('orders'), 1);
    assert.equal(await client.publish('news', 'plain'), 1);
    assert.equal(await client.publish('room.1', 'pattern'), 1);
    assert.equal(await client.spublish('orders', 'sharded'), 1);
    await eventually(() => got.sort(), ['message news plain', 'pmessage room.* room.1 pattern', 'smessage orders sharded']);
  },

  async 'a blocking pop and a blocking stream read wake'(afterwards) {
    const client = await connect(afterwards);
    const other = await connect(afterwards);
    const popped = client.brpop('jobs', 0);
    await awaitBlocked(other, 'brpop');
    await other.lpush('jobs', 'work');
    assert.deepEqual(await popped, ['jobs', 'work']);

    const read = client.xread('BLOCK', 0, 'STREAMS', 'events', 0);
    await awaitBlocked(other, 'xread');
    const id = await other.xadd('events', '*', 'kind', 'signup');
    assert.deepEqual(await read, [['events', [[id, ['kind', 'signup']]]]]);
  },
});
