// This runs ioredis in Sentinel mode, with the gateway as its only Sentinel and the secret as both passwords.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const Redis = require('ioredis');
const { parts, unrelatedKeys, failOnError, run } = require('./harness');

const { address, host, port, password } = parts;

async function connect(afterwards, options = {}) {
  const client = failOnError(new Redis({ sentinels: [{ host, port }], name: 'orders', sentinelPassword: password, password, ...options }));
  afterwards(() => client.quit());
  await once(client, 'ready');
  return client;
}

run('ioredis', {
  async 'the primary is at the same address'(afterwards) {
    const client = await connect(afterwards);
    assert.equal(`${client.stream.remoteAddress}:${client.stream.remotePort}`, address);
    assert.equal((await client.role())[0], 'master');
  },

  async 'the primary takes commands and transactions'(afterwards) {
    const client = await connect(afterwards);
    const multi = client.multi();
    unrelatedKeys.forEach((key, i) => multi.incrby(key, i));
    assert.deepEqual(await multi.exec(), unrelatedKeys.map((_, i) => [null, i]));
  },

  async 'a client that watches for failovers finds the primary again'(afterwards) {
    const client = await connect(afterwards, { failoverDetector: true });
    assert.equal(await client.set('greeting', 'hello'), 'OK');
    client.disconnect(true);
    await once(client, 'ready');
    assert.equal(await client.get('greeting'), 'hello');
  },

  async 'a subscriber gets a message'(afterwards) {
    const [publisher, subscriber] = [await connect(afterwards), await connect(afterwards)];
    await subscriber.subscribe('news');
    const message = once(subscriber, 'message');
    await publisher.publish('news', 'hello');
    assert.deepEqual(await message, ['news', 'hello']);
  },
});
