// What the Node programs share: the tenant's settings, and ways to check results.

const assert = require('node:assert/strict');
const { setTimeout: sleep } = require('node:timers/promises');
const { isDeepStrictEqual } = require('node:util');

const url = process.env.REDIS_URL;
const sharded = process.env.TENANT_MODE === 'sharded';
const refusesUnrelatedKeys = sharded && process.env.SPLIT_TRANSACTIONS !== 'true';
const evicts = process.env.TENANT_EVICTION !== 'none';

// Cluster and Sentinel clients take the parts of the URL, for the nodes that they learn of.
const { host: address, hostname, port, username, password } = new URL(url);
const parts = { address, host: hostname, port: Number(port), username, password };

// Milliseconds to wait for what should be quick, on a machine that may be busy.
const patience = 30_000;

// Enough keys without a hash tag to reach every node of a sharded tenant, in sorted order.
const unrelatedKeys = Array.from({ length: 30 }, (_, i) => `key:${10 + i}`);

async function eventually(read, want) {
  const deadline = Date.now() + patience;
  let got;
  while (!isDeepStrictEqual((got = await read()), want) && Date.now() < deadline) {
    await sleep(10);
  }
  assert.deepEqual(got, want);
}

function fail(error) {
  console.error(error);
  process.exit(1);
}

// The libraries hide a broken connection by reconnecting, and only this event tells.
function failOnError(emitter) {
  return emitter.on('error', fail);
}

// run gives each check a function that takes what to close afterwards. It does
// not exit, so a connection that will not close keeps the program from ending.
async function run(library, checks) {
  console.log(library, require(`${library}/package.json`).version, 'on Node.js', process.versions.node);
  for (const [name, check] of Object.entries(checks)) {
    const timer = setTimeout(() => fail(new Error(`"${name}" did not finish`)), 2 * patience);
    const closers = [];
    await check((close) => closers.unshift(close));
    for (const close of closers) {
      await close();
    }
    clearTimeout(timer);
    console.log('ok', name);
  }
  console.log('all checks passed');
}

module.exports = { url, parts, sharded, evicts, refusesUnrelatedKeys, patience, unrelatedKeys, eventually, failOnError, run };
