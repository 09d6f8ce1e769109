// node-redis: commands, transactions, scripts, pub/sub, blocking and its client-side cache.

const assert = require('node:assert/strict');
const { createClient, defineScript, WatchError } = require('redis');
const { url, refusesUnrelatedKeys, unrelatedKeys, eventually, failOnError, run } = require('./harness');

// connect also empties the tenant, so a check makes all its clients first.
async function connect(afterwards, options = {}) {
  const client = await failOnError(createClient({ url, ...options })).connect();
  afterwards(() => client.close());
  await client.flushDb();
  return client;
}

const positions = unrelatedKeys.map((_, i) => i);

function countIn(multi, keys) {
  keys.forEach((key, i) => multi.incrBy(key, i));
  return multi;
}

run('redis', {
  async 'replies decode in both protocols'(afterwards) {
    for (const [options, protocol] of [[{}, 3], [{ RESP: 2 }, 2]]) {
      const client = await connect(afterwards, options);
      assert.equal((await client.clientInfo()).resp, protocol);
      assert.equal(await client.set('text', 'a\r\n\0b'), 'OK');
      assert.deepEqual(await client.mGet(['missing', 'text']), [null, 'a\r\n\0b']);
      await client.hSet('hash', { a: '1', b: '2' });
      assert.deepEqual({ ...(await client.hGetAll('hash')) }, { a: '1', b: '2' });
      await client.zAdd('scores', { score: 1.5, value: 'a' });
      assert.deepEqual(await client.zRangeWithScores('scores', 0, -1), [{ value: 'a', score: 1.5 }]);
      await assert.rejects(client.lPush('text', 'x'), /WRONGTYPE/);
    }
  },

  async 'pipelines take any keys'(afterwards) {
    const client = await connect(afterwards);
    assert.deepEqual(await countIn(client.multi(), unrelatedKeys).execAsPipeline(), positions);
    assert.deepEqual(await Promise.all(unrelatedKeys.map((key) => client.get(key))), positions.map(String));
  },

  async 'multi within a hash tag'(afterwards) {
    const client = await connect(afterwards);
    assert.deepEqual(await countIn(client.multi(), unrelatedKeys.map((key) => `{user}:${key}`)).exec(), positions);
  },

  async 'multi over unrelated keys'(afterwards) {
    const client = await connect(afterwards);
    const counts = countIn(client.multi(), unrelatedKeys).exec();
    if (refusesUnrelatedKeys) {
      await assert.rejects(counts, /CROSSSLOT/);
      assert.equal(await client.dbSize(), 0);
    } else {
      assert.deepEqual(await counts, positions);
    }
  },

  async 'watch aborts only after a change'(afterwards) {
    const client = await connect(afterwards);
    const other = await connect(afterwards);
    await client.watch('count');
    await other.set('count', '10');
    await assert.rejects(client.multi().incr('count').exec(), WatchError);
    await client.watch('count');
    assert.deepEqual(await client.multi().incr('count').exec(), [11]);
  },

  async 'a script runs on every node and after a flush'(afterwards) {
    const add = defineScript({
      SCRIPT: "return redis.call('INCRBY', KEYS[1], ARGV[1])",
      NUMBER_OF_KEYS: 1,
      parseCommand(parser, key, amount) {
        parser.pushKey(key);
        parser.push(String(amount));
      },
    });
    const client = await connect(afterwards, { scripts: { add } });
    for (const key of unrelatedKeys) {
      assert.equal(await client.add(key, 2), 2);
    }
    await client.scriptFlush();
    assert.equal(await client.add(unrelatedKeys[0], 3), 5);
  },

  async 'the scan iterator finds every key'(afterwards) {
    const client = await connect(afterwards);
    await client.mSet(unrelatedKeys.flatMap((key) => [key, '', `other:${key}`, '']));
    const found = [];
    for await (const keys of client.scanIterator({ MATCH: 'key:*' })) {
      found.push(...keys);
    }
    assert.deepEqual([...new Set(found)].sort(), unrelatedKeys);
  },

  async 'a subscriber gets each kind of message'(afterwards) {
    const subscriber = await connect(afterwards);
    const client = await connect(afterwards);
    const got = [];
    const listener = (message, channel) => got.push(`${channel} ${message}`);
    await subscriber.subscribe('news', listener);
    await subscriber.pSubscribe('room.*', listener);
    await subscriber.sSubscribe('orders', listener);
    assert.equal(await client.publish('news', 'plain'), 1);
    assert.equal(await client.publish('room.1', 'pattern'), 1);
    assert.equal(await client.sPublish('orders', 'sharded'), 1);
    await eventually(() => got.sort(), ['news plain', 'orders sharded', 'room.1 pattern']);
    await subscriber.unsubscribe();
    await eventually(() => client.publish('news', 'unheard'), 0);
  },

  async 'a blocking pop wakes'(afterwards) {
    const client = await connect(afterwards);
    const other = await connect(afterwards);
    const popped = client.blPop('jobs', 0);
    await eventually(async () => (await other.clientList()).some((c) => c.cmd === 'blpop'), true);
    await other.rPush('jobs', 'work');
    assert.deepEqual(await popped, { key: 'jobs', element: 'work' });
  },

  async 'the client-side cache serves until a key changes'(afterwards) {
    const caching = await connect(afterwards, { clientSideCache: {} });
    const other = await connect(afterwards);
    const hits = () => caching.clientSideCache.stats().hitCount;
    for (const key of unrelatedKeys) {
      assert.equal(await caching.get(key), null);
      // The second round shows that a key is tracked again after an invalidation.
      for (const value of ['first', 'second']) {
        await other.set(key, value);
        await eventually(() => caching.get(key), value);
      }
    }
    const before = hits();
    assert.equal(await caching.get(unrelatedKeys[0]), 'second');
    assert.equal(hits(), before + 1);
    await other.flushDb();
    await eventually(() => caching.get(unrelatedKeys[0]), null);
  },
});
