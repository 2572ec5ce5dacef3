// node --expose-gc --import tsx test/client/soak/main.ts SECONDS [SEED]
// Mixes every kind of work on one session, over a relay that cuts connections, against a real API server that sends
// GOAWAY. It prints a report in JSON. The seed fixes each caller's choices, but not how callers interleave.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { startCluster, startRelay } from '../../../lab/index.js';
import { openSession } from '../../../src/client/open.js';
import { createLedger, ID_HEADER } from './ledger.js';
import { configMap, STOCK, WORK } from './work.js';

const [seconds, seed = 1] = process.argv.slice(2).map(Number);
const CALLERS = 12;
const SAMPLES = 10;

function createRandom(stream) {
  const values = fc.sample(fc.noBias(fc.nat(9999)), { seed: seed * 100 + stream, numRuns: 20_000 });
  let at = 0;
  return () => values[at++ % values.length] / 10_000;
}

const cluster = await startCluster({ apiServerFlags: { 'goaway-chance': '0.02' } });
await Promise.all(
  Array.from({ length: 10 }, async (_, first) => {
    for (let index = first; index < STOCK.count; index += 10) {
      await cluster.request('POST', STOCK.path, configMap(`stock-${index}`, STOCK.bytes));
    }
  }),
);
const relay = await startRelay(cluster.server, { roundTripMs: 50 });
const ledger = createLedger();
const session = await openSession({ kubeconfig: cluster.kubeconfig, server: relay.url, host: { env: {} } });
const report = {
  node: process.version,
  done: {},
  lostToCuts: 0,
  failures: [],
  longestAfterCutMs: 0,
  megabytes: [],
  residentMegabytes: [],
};
const end = performance.now() + seconds * 1000;
let lastId = 0;

async function attempt({ name, isSlow, run }, random) {
  const id = String(++lastId);
  const headers = { [ID_HEADER]: id, 'content-type': 'application/json' };
  let brokeAt;
  const send = async (request) => {
    // Only the connections of its last request can excuse a failure.
    ledger.begin(id);
    const reply = await session.send({ ...request, headers });
    reply.body.on('error', () => (brokeAt = performance.now()));
    return reply;
  };
  const error = await run(send, random, id).catch((thrown) => thrown);
  const used = ledger.end(id);
  const cutAt = used.findLast((connection) => connection.cutAt)?.cutAt;
  if (!error) report.done[name] = (report.done[name] ?? 0) + 1;
  else if (used.at(-1)?.cutAt && error.code === 'connection-lost') report.lostToCuts += 1;
  else report.failures.push(`${name}: ${error.message}`);
  // Slow work that ends well was sent again, or had its whole answer before the cut.
  if (!cutAt || (isSlow && !error)) return;
  report.longestAfterCutMs = Math.max(report.longestAfterCutMs, Math.round((brokeAt ?? performance.now()) - cutAt));
}

async function repeat(stream, work) {
  for (const random = createRandom(stream); performance.now() < end; ) await work(random);
}

async function cutOne(random) {
  await sleep(random() * 3000);
  const port = ledger.cut(random);
  if (port) relay.reset(port);
}

async function sampleMemory() {
  for (let count = 0; count < SAMPLES; count++) {
    await sleep((seconds * 1000) / SAMPLES);
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    report.megabytes.push(Math.round((heapUsed + external) / 1e6));
    report.residentMegabytes.push(Math.round(rss / 1e6));
  }
}

const call = (random) => attempt(WORK[Math.floor(random() * WORK.length)], random);
await Promise.all([
  ...Array.from({ length: CALLERS }, (_, index) => repeat(index, call)),
  // The server sends a GOAWAY after one request in fifty, so many quick ones bring more.
  repeat(CALLERS + 1, (random) => attempt(WORK[0], random)),
  repeat(CALLERS, cutOne),
  sampleMemory(),
]);
console.log(JSON.stringify({ ...report, ...ledger.counts }));
await session.close();
await relay.close();
await cluster.stop();
