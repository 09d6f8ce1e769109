// Adds, fetches and finishes JOBS BullMQ jobs at REDIS_URL.

const { Queue, Worker } = require('bullmq');

async function main() {
  const jobs = Number(process.env.JOBS);
  const connection = { url: process.env.REDIS_URL };
  const queue = new Queue('bench', { connection });
  for (let n = 0; n < jobs; n += 20) {
    const batch = Array.from({ length: Math.min(20, jobs - n) }, (_, i) => queue.add('job', { n: n + i }, { removeOnComplete: true }));
    await Promise.all(batch);
  }
  const worker = new Worker('bench', async (job) => job.data.n, { connection, concurrency: 20 });
  await new Promise((resolve, reject) => {
    let finished = 0;
    worker.on('completed', () => ++finished === jobs && resolve());
    worker.on('failed', (_, error) => reject(error));
    worker.on('error', reject);
  });
  await worker.close();
  await queue.close();
}

// Node would exit with 0 if it ran out of events before the last job.
process.exitCode = 1;
main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
