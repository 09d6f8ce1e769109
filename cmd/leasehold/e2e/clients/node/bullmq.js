// BullMQ: a queue, a worker, delayed and retried jobs, events and flows.

const assert = require('node:assert/strict');
const { FlowProducer, Queue, QueueEvents, Worker } = require('bullmq');
const { url, sharded, evicts, patience, eventually, failOnError, run } = require('./harness');

// BullMQ's scripts touch many keys at once, so on a sharded tenant all need one hash tag.
const options = { connection: { url }, ...(sharded && { prefix: '{bull}' }) };

// BullMQ warns on every connection to a server that may evict. Any other warning still fails the test.
let warnedOfEviction = false;
console.warn = (...words) => {
  if (/^IMPORTANT! Eviction policy is volatile-lru\./.test(words[0])) {
    warnedOfEviction = true;
  } else {
    console.error(...words);
  }
};

async function ready(afterwards, part) {
  afterwards(() => part.close());
  await failOnError(part).waitUntilReady();
  return part;
}

async function start(afterwards, name, processor) {
  return {
    queue: await ready(afterwards, new Queue(name, options)),
    // Read from the start: a job may finish before the first read has arrived.
    events: await ready(afterwards, new QueueEvents(name, { ...options, lastEventId: '0' })),
    worker: await ready(afterwards, new Worker(name, processor, options)),
  };
}

run('bullmq', {
  async 'jobs return their results'(afterwards) {
    const { queue, events } = await start(afterwards, 'squares', async (job) => job.data.n ** 2);
    const numbers = Array.from({ length: 20 }, (_, n) => n);
    const jobs = await queue.addBulk(numbers.map((n) => ({ name: 'square', data: { n } })));
    for (const n of numbers) {
      assert.equal(await jobs[n].waitUntilFinished(events, patience), n ** 2);
    }
    assert.deepEqual(await queue.getJobCounts('completed', 'failed', 'active'), { completed: 20, failed: 0, active: 0 });
  },

  async 'a delayed job waits, and events tell its story'(afterwards) {
    const { queue, events } = await start(afterwards, 'delays', async (job) => {
      await job.updateProgress(50);
      return Date.now() - job.timestamp;
    });
    const story = [];
    for (const name of ['delayed', 'waiting', 'active', 'progress', 'completed']) {
      events.on(name, () => story.push(name));
    }
    const job = await queue.add('later', {}, { delay: 300 });
    const waited = await job.waitUntilFinished(events, patience);
    assert.ok(waited >= 300, `the job ran after ${waited} ms`);
    await eventually(() => story, ['delayed', 'waiting', 'active', 'progress', 'completed']);
  },

  async 'a failing job is retried, and then reported'(afterwards) {
    const { queue, events } = await start(afterwards, 'failures', async (job) => {
      throw new Error(`attempt ${job.attemptsStarted}`);
    });
    const job = await queue.add('doomed', {}, { attempts: 3, backoff: 20 });
    await assert.rejects(job.waitUntilFinished(events, patience), /attempt 3/);
    assert.equal(await job.getState(), 'failed');
  },

  async 'a parent job gets the results of its children'(afterwards) {
    await start(afterwards, 'children', async (job) => job.data.n);
    const { events } = await start(afterwards, 'parents', async (job) => Object.values(await job.getChildrenValues()).sort());
    const flows = await ready(afterwards, new FlowProducer(options));
    const children = [1, 2, 3].map((n) => ({ name: 'child', queueName: 'children', data: { n } }));
    const { job } = await flows.add({ name: 'parent', queueName: 'parents', children });
    assert.deepEqual(await job.waitUntilFinished(events, patience), [1, 2, 3]);
  },

  async 'ten thousand jobs are added, worked off and removed'(afterwards) {
    const count = 10_000;
    const queue = await ready(afterwards, new Queue('backlog', options));
    // A quarter wait in each of the sorted sets for priorities and delays.
    const kinds = [{}, {}, { priority: 5 }, { delay: 3_600_000 }];
    await queue.addBulk(Array.from({ length: count }, (_, n) => ({ name: 'job', data: { n }, opts: kinds[n % kinds.length] })));
    assert.deepEqual(await queue.getJobCounts('waiting', 'prioritized', 'delayed'), { waiting: count / 2, prioritized: count / 4, delayed: count / 4 });
    assert.equal((await queue.getRanges(['waiting', 'prioritized', 'delayed'], 0, -1)).length, count);
    await queue.pause();
    await queue.promoteJobs();
    await queue.resume();

    const worker = await ready(afterwards, new Worker('backlog', async (job) => job.data.n, { ...options, concurrency: 32 }));
    await new Promise((resolve) => {
      let completed = 0;
      worker.on('completed', () => ++completed === count && resolve());
    });
    assert.equal((await queue.clean(0, count / 2, 'completed')).length, count / 2);
    await queue.obliterate();
    assert.equal(await queue.getJobCountByTypes('completed', 'waiting'), 0);
  },

  async 'ten thousand waiting jobs are drained'(afterwards) {
    const queue = await ready(afterwards, new Queue('unwanted', options));
    await queue.addBulk(Array.from({ length: 10_000 }, (_, n) => ({ name: 'job', data: { n } })));
    await queue.drain();
    assert.equal(await queue.count(), 0);
  },

  async 'it has warned of eviction only if the tenant evicts'() {
    assert.equal(warnedOfEviction, evicts);
  },

  // This rests on CLIENT SETNAME and CLIENT LIST.
  async 'a queue sees its worker come and go'(afterwards) {
    const { queue, worker } = await start(afterwards, 'census', async () => {});
    await eventually(() => queue.getWorkersCount(), 1);
    await worker.close();
    await eventually(() => queue.getWorkersCount(), 0);
  },
});
