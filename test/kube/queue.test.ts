import { expect, it } from 'vitest';
import { createWorkQueue } from '../../src/kube/queue.js';
import { createTestClock } from '../support/client.js';

function start(reconcile, resyncMs?: number) {
  const [clock, stopping, times] = [createTestClock(0), new AbortController(), []];
  const queue = createWorkQueue(
    (key) => (times.push(clock.now()), reconcile(times.length, key)),
    clock,
    stopping.signal,
    resyncMs,
  );
  const pass = async (ms: number) => {
    for (let left = ms; left >= 0; left -= 100) {
      clock.advance(left === ms ? 0 : 100);
      await new Promise(setImmediate);
    }
  };
  return { queue, times, pass, stopping };
}

it('runs a key once at the earliest of its times, and comes back when told to', async () => {
  const { queue, times, pass } = start(async (run) => (run === 1 ? { requeueAfter: 2000 } : {}));
  for (const delay of [900, 300, 600]) queue.add('a', delay);
  await pass(10_000);
  expect(times).toEqual([300, 2300]);
});

it('runs a key that is added while it runs once more, and only afterwards', async () => {
  let finish;
  const { queue, times, pass } = start((run) =>
    run === 1 ? new Promise((resolve) => (finish = resolve)) : Promise.resolve({}),
  );
  queue.add('a');
  await pass(0);
  queue.add('a');
  queue.add('a');
  await pass(1000);
  expect(times).toEqual([0]);
  finish({});
  await pass(1000);
  expect(times).toHaveLength(2);
});

it('doubles the pause after each failure, starts again after a success, and stops with its signal', async () => {
  const { queue, times, pass, stopping } = start(async (run) =>
    run === 4 ? { requeueAfter: 100 } : Promise.reject(new Error('no')),
  );
  queue.add('a');
  await pass(9000);
  const pauses = times.slice(1, 6).map((time, index) => Math.ceil((time - times[index]) / 1000));
  expect(pauses).toEqual([1, 2, 4, 1, 1]);
  stopping.abort();
  const count = times.length;
  queue.add('b');
  await pass(10_000);
  expect(times).toHaveLength(count);
});

it('doubles the pause after each write in quick succession, however soon the key is added', async () => {
  const { queue, times, pass } = start(
    async () => (await Promise.resolve(), queue.add('a'), { wrote: true, requeueAfter: 0 }),
  );
  queue.add('a');
  await pass(7500);
  expect(times).toEqual([0, 1000, 3000, 7000]);
});

it('comes back within the resync period', async () => {
  const { queue, times, pass } = start(async () => ({ requeueAfter: 60_000 }), 2000);
  queue.add('a');
  await pass(2500);
  expect(times).toEqual([0, expect.toSatisfy((time) => time >= 1600 && time <= 2000)]);
});
